//! The cluster as a place to try moves on: pods are lifted and seated under every rule, and all of it can be undone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use tenon_model::{Host, HostId, Money, NodeTerm, OwnerKind, Pod, PodShape, PreferencePolicy, Resources};

use super::berth::{Berth, Survey};
use super::score::{self, Amounts, Gauge, Kin};
use super::sieve::Sieves;
use crate::Lookup;
use crate::class::Class;
use crate::face::{self, Face};
use crate::market::{Needs, Template};
use crate::site::{self, Ground, Site};
use crate::topology::{Check, Outlook, Preferences, Rule, Topology};

/// The hosts are sifted beforehand for this many distinct selectors and tolerations. Each takes a pass over all.
const MOST_SIFTINGS: usize = 64;
/// With fewer, waking another thread takes longer than the work that it would take over.
const HOSTS_WORTH_A_THREAD: usize = 100;

/// A pod of a candidate.
#[derive(Clone, Copy)]
pub struct Mover<'a> {
    pub pod: &'a Pod,
    pub class: usize,
    /// The berth that it is on.
    pub origin: usize,
    /// Index into [`Stage::kins`], if kube-scheduler's scores keep it away from its fellow replicas.
    pub kin: Option<usize>,
    /// Its preferences hold where it is, so they must hold where it goes.
    pub choosy: bool,
}

/// The rules of one class.
pub struct Role<'a> {
    pub need: Amounts,
    /// The berths of the hosts that are worth trying.
    pub hosts: Rc<[usize]>,
    /// Each of `hosts` is known to admit it.
    sifted: bool,
    pub checks: Vec<Check<'a>>,
    pub preferred: Option<&'a NodeTerm>,
}

/// Pods that were seated.
#[derive(Clone, Copy)]
pub struct Seat {
    pub berth: usize,
    pub class: usize,
    pub count: u32,
    /// `None` for a pod that is not being moved.
    pub mover: Option<usize>,
}

pub struct Stage<'a> {
    pub ground: &'a Ground<'a>,
    pub classes: &'a [Class<'a>],
    pub topology: Topology<'a>,
    pub preferences: Preferences<'a>,
    pub roles: Vec<Role<'a>>,
    /// Every host in the order of their ids, then new nodes.
    pub berths: Vec<Berth<'a>>,
    /// By berth.
    pub gauges: Vec<Gauge>,
    pub sieves: Sieves,
    pub movers: Vec<Mover<'a>>,
    pub kins: Vec<Kin>,
    /// What [`Self::unseat_to`] can undo.
    pub seats: Vec<Seat>,
    /// The work done so far.
    pub steps: u64,
    /// The last of the gauges' resources.
    extended: Option<&'a str>,
    /// The berths of Nodes.
    by_name: Lookup<&'a str, usize>,
    kin_of: Lookup<*const PodShape, usize>,
}

impl<'a> Stage<'a> {
    /// `rent` is `None` for a host that takes no pods.
    pub fn new(ground: &'a Ground<'a>, classes: &'a [Class<'a>], rent: impl Fn(&Host) -> Option<Money>) -> Self {
        let mut wanted = BTreeMap::<_, u32>::new();
        let extended = classes.iter().flat_map(|class| class.shape.requests.extended());
        extended.for_each(|(name, _)| *wanted.entry(name).or_default() += 1);
        let extended = wanted.into_iter().max_by_key(|(_, classes)| *classes).map(|(name, _)| name);
        let mut topology = Topology::new(ground, classes, Outlook::Plan);
        let survey = || Survey::of_hosts(ground, classes, extended, rent);
        // Both read the whole cluster, and neither needs the other.
        let Survey { berths, gauges, by_name, open } = if ground.view.hosts.len() < HOSTS_WORTH_A_THREAD {
            topology.take_census(&[]);
            survey()
        } else {
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| topology.take_census(&[]));
                survey()
            })
        };
        let preferences = Preferences::new(ground.view, classes, |node| Some(berths[*by_name.get(node)?].face));
        let sieves = Sieves::new(&gauges, classes.len());
        let (roles, movers, kins, seats, kin_of) = Default::default();
        let mut stage = Self {
            ground,
            classes,
            topology,
            preferences,
            roles,
            berths,
            gauges,
            sieves,
            movers,
            kins,
            seats,
            steps: 0,
            extended,
            by_name,
            kin_of,
        };
        stage.add_roles(open.into());
        stage
    }

    fn add_roles(&mut self, open: Rc<[usize]>) {
        let respected = self.ground.view.settings.preference_policy == PreferencePolicy::Respect;
        let mut sifted = HashMap::<_, Rc<[usize]>>::new();
        for (class, rules) in self.classes.iter().zip(&self.topology.rules) {
            let admitting = || open.iter().copied().filter(|&it| site::admits(self.berths[it].face, class).is_ok());
            let hosts = if sifted.len() < MOST_SIFTINGS {
                Some(&*sifted.entry(Needs::of(class)).or_insert_with(|| admitting().collect()))
            } else {
                sifted.get(&Needs::of(class))
            };
            // Holding to a preferred spread over nodes would cost a node for each pod.
            let rules = rules.iter().filter(|rule| !(is_preferred_spread(rule) && rule.is_local()));
            self.roles.push(Role {
                need: score::amounts(&class.shape.requests, self.extended),
                hosts: hosts.unwrap_or(&open).clone(),
                sifted: hosts.is_some(),
                checks: rules.copied().map(Check::new).collect(),
                preferred: class.node_preferences().first().copied().filter(|_| respected),
            });
        }
    }

    /// Adds an empty node, which [`Self::truncate`] takes away again.
    pub fn launch(&mut self, template: &'a Template<'a>, offer: usize) -> usize {
        let (face, daemons) = (template.face(offer, self.berths.len()), template.crew(offer).daemons.clone());
        let size = &template.stock.sizes[template.offer(offer).size].allocatable;
        let site = Site::empty(face, template.room(offer).clone(), daemons);
        let (berth, gauge) = Berth::new(self.ground, site, size, self.extended);
        self.berths.push(berth);
        self.gauges.push(gauge);
        self.berths.len() - 1
    }

    pub fn truncate(&mut self, berths: usize) {
        self.berths.truncate(berths);
        self.gauges.truncate(berths);
    }

    pub fn berth_of(&self, host: &Host) -> usize {
        self.berths.partition_point(|berth| matches!(berth.face, Face::Host(other) if other.id < host.id))
    }

    /// `None` for a new node.
    pub fn host_at(&self, berth: usize) -> Option<&'a HostId> {
        if let Face::Host(host) = self.berths[berth].face { Some(&host.id) } else { None }
    }

    /// Makes a bound pod one that can be moved. The checks must know their offered domains.
    pub fn enlist(&mut self, pod: &'a Pod, class: usize, origin: usize) -> usize {
        let spreads = &self.classes[class].spreads;
        let controllers =
            [OwnerKind::ReplicaSet, OwnerKind::StatefulSet, OwnerKind::ReplicationController, OwnerKind::Deployment];
        // Preferences that are respected have scores of their own.
        let ignored = self.ground.view.settings.preference_policy != PreferencePolicy::Respect;
        let scattered = (ignored && spreads.iter().any(|spread| !spread.required))
            || (spreads.is_empty() && controllers.into_iter().any(|kind| pod.is_owned_by(kind)));
        let kin = scattered.then(|| self.kin(&pod.shape));
        self.movers.push(Mover { pod, class, origin, kin, choosy: true });
        let mover = self.movers.len() - 1;
        let has_preferences = self.roles[class].checks.iter().any(|check| check.rule.rank.is_some());
        if has_preferences {
            self.lift(mover, -1);
            self.refresh(class);
        }
        let face = self.berths[origin].face;
        let mut preferred = self.roles[class].checks.iter().filter(|check| check.rule.rank.is_some());
        self.movers[mover].choosy =
            self.is_preferred(class, origin) && preferred.all(|check| self.topology.allowance(check, face, &[]) > 0);
        if has_preferences {
            self.lift(mover, 1);
        }
        mover
    }

    fn kin(&mut self, shape: &Arc<PodShape>) -> usize {
        let view = self.ground.view;
        *self.kin_of.entry(Arc::as_ptr(shape)).or_insert_with(|| {
            let mut kin = Kin::new(view.catalog.zones.len());
            for (node, count) in view.shapes.get(shape).into_iter().flat_map(|usage| &usage.active) {
                if let Some(&berth) = self.by_name.get(&**node) {
                    kin.add(berth, self.gauges[berth].zone, *count as i32);
                }
            }
            self.kins.push(kin);
            self.kins.len() - 1
        })
    }

    /// Whether the census has counted the pod on its node.
    pub fn is_counted(&self, pod: &Pod) -> bool {
        pod.is_active() && !self.ground.view.nominations.contains_key(&pod.name)
    }

    /// Takes a pod off its node with -1, and puts it back with 1.
    pub fn lift(&mut self, mover: usize, change: i32) {
        let Mover { pod, class, origin, kin, .. } = self.movers[mover];
        if self.is_counted(pod) {
            self.preferences.shift(pod, self.berths[origin].face, change.into());
            self.topology.shift(class, self.berths[origin].face, change.into());
            kin.into_iter().for_each(|kin| self.kins[kin].add(origin, self.gauges[origin].zone, change));
        }
        self.steps += 20;
    }

    /// Brings the class's spreads up to date, as [`Self::allowance`] needs.
    pub fn refresh(&mut self, class: usize) {
        self.topology.refresh(&mut self.roles[class].checks);
    }

    fn is_preferred(&self, class: usize, berth: usize) -> bool {
        let Berth { face, untainted, .. } = self.berths[berth];
        self.roles[class].preferred.is_none_or(|term| face.matches_term(term))
            && (untainted || face::untolerated(&face.taints(), &self.classes[class].shape.tolerations, true).is_none())
    }

    pub fn checks(&self, class: usize, choosy: bool) -> impl Iterator<Item = &Check<'a>> {
        self.roles[class].checks.iter().filter(move |check| choosy || check.rule.rank.is_none())
    }

    /// How many pods of the class the topology rules let onto a node. A preferred spread is left to the scores, since
    /// its own is too weak to be sure of.
    pub fn allowance(&self, class: usize, choosy: bool, face: Face<'a>, daemons: &[usize]) -> u32 {
        let checks = self.checks(class, choosy).filter(|check| !is_preferred_spread(&check.rule));
        checks.map(|check| self.topology.allowance(check, face, daemons)).min().unwrap_or(u32::MAX)
    }

    /// How many pods of the class pass kube-scheduler's filters here, `pod` being the first. A host must be one of
    /// those of its role.
    pub fn room(&self, berth: usize, class: usize, pod: Option<&Pod>, choosy: bool) -> u32 {
        match site::copies(&self.classes[class].shape.requests, &self.berths[berth].free) {
            0 => 0,
            copies => copies.min(self.room_by_rules(berth, class, pod, choosy)),
        }
    }

    /// As [`Self::room`], resources aside.
    pub fn room_by_rules(&self, berth: usize, class: usize, pod: Option<&Pod>, choosy: bool) -> u32 {
        let (Berth { face, daemons, .. }, own) = (&self.berths[berth], &self.classes[class]);
        let count = self.allowance(class, choosy, *face, daemons);
        let admits = || (self.roles[class].sifted && matches!(face, Face::Host(_))) || site::admits(*face, own).is_ok();
        if count == 0 || !admits() || (choosy && !self.is_preferred(class, berth)) {
            return 0;
        }
        if is_notable(own) { count.min(self.slots(berth, own, pod)) } else { count }
    }

    /// Few pods have ports or volumes, so what a node has of those is read afresh for each.
    fn slots(&self, berth: usize, class: &Class<'a>, pod: Option<&Pod>) -> u32 {
        let Berth { face, daemons, guests, .. } = &self.berths[berth];
        let mut site = match *face {
            Face::Host(host) => {
                let pods =
                    [&host.bound, &host.nominated, &host.preempting].into_iter().flat_map(|it| it.notable.values());
                Site::on_host(host, Resources::default(), pods.map(|pod| &**pod))
            }
            Face::New { .. } => Site::empty(*face, Resources::default(), Vec::new()),
        };
        guests.iter().for_each(|&(class, pod)| site.take(self.ground, &self.classes[class], pod, 1));
        let mut taken = daemons.iter().flat_map(|daemon| &self.ground.daemons[*daemon].shape.host_ports);
        if taken.any(|taken| class.shape.host_ports.iter().any(|port| site::ports_clash(port, taken))) {
            return 0;
        }
        site.slots(self.ground, class, pod).unwrap_or(0)
    }

    pub fn seat(&mut self, seat: Seat) {
        if is_notable(&self.classes[seat.class]) {
            self.berths[seat.berth].guests.push((seat.class, seat.mover.map(|mover| self.movers[mover].pod)));
        }
        self.count(seat, 1);
        self.seats.push(seat);
    }

    pub fn unseat_to(&mut self, seats: usize) {
        while self.seats.len() > seats
            && let Some(seat) = self.seats.pop()
        {
            if is_notable(&self.classes[seat.class]) {
                self.berths[seat.berth].guests.pop();
            }
            self.count(seat, -1);
        }
    }

    fn count(&mut self, Seat { berth, class, count, mover }: Seat, sign: i32) {
        let (change, requests) = (i64::from(count) * i64::from(sign), &self.classes[class].shape.requests);
        let Berth { face, free, .. } = &mut self.berths[berth];
        free.add_times(requests, -change);
        self.gauges[berth].free = score::amounts(free, self.extended);
        let face = *face;
        self.topology.shift(class, face, change);
        if let Some(pod) = mover.map(|mover| self.movers[mover].pod).filter(|pod| self.is_counted(pod)) {
            self.preferences.shift(pod, face, change);
        }
        if let Some(kin) = mover.and_then(|mover| self.movers[mover].kin) {
            self.kins[kin].add(berth, self.gauges[berth].zone, sign);
        }
        self.steps += 30;
    }

    /// Seats as many pods of the class as fit, on the first berths that have room. Gives how many.
    pub fn fill(&mut self, class: usize, fresh: &[usize]) -> u32 {
        let (own, hosts) = (&self.classes[class], self.roles[class].hosts.clone());
        let mut left = own.count;
        loop {
            let before = left;
            for &berth in hosts.iter().chain(fresh) {
                if left > 0 && self.gauges[berth].holds(&self.roles[class].need, false) {
                    self.refresh(class);
                    let pod = own.pods.get((own.count - left) as usize).map(|(_, pod)| *pod);
                    let count = self.room(berth, class, pod, false).min(left);
                    if count > 0 {
                        self.seat(Seat { berth, class, count, mover: None });
                        left -= count;
                    }
                }
            }
            self.steps += hosts.len() as u64;
            if left == before || left == 0 {
                return own.count - left;
            }
        }
    }

    /// What the empty hosts that got pods cost.
    pub fn rent(&self) -> Money {
        let rented = self.seats.iter().map(|seat| seat.berth).filter(|berth| self.berths[*berth].rent.0 > 0);
        rented.collect::<BTreeSet<_>>().into_iter().map(|berth| self.berths[berth].rent).sum()
    }

    /// Keeps the seats for good. The hosts that got pods are then no longer empty.
    pub fn settle(&mut self) -> Vec<Seat> {
        for &Seat { berth, class, count, mover } in &self.seats {
            self.berths[berth].rent = Money(0);
            let promised = self.gauges[berth].promised.iter_mut().zip(self.roles[class].need);
            let promised = promised.filter(|_| mover.is_some());
            promised.for_each(|(sum, need)| *sum = sum.saturating_add(need.saturating_mul(count.into())));
        }
        self.preferences.settle();
        std::mem::take(&mut self.seats)
    }
}

fn is_preferred_spread(rule: &Rule) -> bool {
    rule.rank.is_some() && rule.is_spread()
}

fn is_notable(class: &Class) -> bool {
    class.mounts.attaches || !class.shape.host_ports.is_empty()
}
