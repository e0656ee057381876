//! The places on a stage where pods can be seated.

use tenon_model::{Host, Money, Pod, Resources, keys};

use super::score::{self, Gauge};
use crate::Lookup;
use crate::class::Class;
use crate::face::Face;
use crate::site::{Ground, Site};

/// A host, or a node that a move would launch.
pub struct Berth<'a> {
    pub face: Face<'a>,
    pub free: Resources,
    /// Those still to come.
    pub daemons: Vec<usize>,
    /// The classes and pods seated here that have host ports or volumes.
    pub guests: Vec<(usize, Option<&'a Pod>)>,
    pub rent: Money,
    /// Known to have no taint.
    pub untainted: bool,
}

impl<'a> Berth<'a> {
    /// `extended` is the last of the gauge's resources.
    pub fn new(ground: &Ground, site: Site<'a>, size: &Resources, extended: Option<&str>) -> (Self, Gauge) {
        let Site { face, free, daemons, .. } = site;
        let (zones, own) = (&ground.view.catalog.zones, face.label(keys::ZONE));
        let zone = zones.keys().position(|zone| Some(&**zone) == own).unwrap_or(zones.len());
        let gauge = Gauge::new(score::amounts(&free, extended), size, zone);
        (Self { face, free, daemons, guests: Vec::new(), rent: Money(0), untainted: false }, gauge)
    }
}

/// A berth for every host, in the order of their ids.
pub struct Survey<'a> {
    pub berths: Vec<Berth<'a>>,
    pub gauges: Vec<Gauge>,
    /// The berths of Nodes.
    pub by_name: Lookup<&'a str, usize>,
    /// Those that may take pods and have room for some.
    pub open: Vec<usize>,
}

impl<'a> Survey<'a> {
    /// `rent` is `None` for a host that takes no pods.
    pub fn of_hosts(
        ground: &Ground<'a>,
        classes: &[Class],
        extended: Option<&str>,
        rent: impl Fn(&Host) -> Option<Money>,
    ) -> Self {
        let least = |of: fn(&Resources) -> i64| classes.iter().map(|it| of(&it.shape.requests)).min().unwrap_or(0);
        let smallest = Resources::new(least(|it| it.cpu), least(|it| it.memory), least(|it| it.pods));
        let hosts = ground.view.hosts.len();
        let (mut berths, mut gauges, mut open) = (Vec::with_capacity(hosts), Vec::with_capacity(hosts), Vec::new());
        let mut by_name = Lookup::with_capacity_and_hasher(hosts, Default::default());
        for host in ground.view.hosts.values().map(|host| &**host) {
            let mut site = Site::empty(Face::Host(host), host.free.clone(), Vec::new());
            let looks_roomy = smallest.fits_in(&host.free) || !host.nominated.pods.is_empty();
            let rent = looks_roomy.then(|| rent(host)).flatten();
            let mut size = Resources::default();
            if rent.is_some() {
                site.await_daemons(ground, host);
                open.push(berths.len());
                size = host.allocatable();
            }
            let (mut berth, mut gauge) = Berth::new(ground, site, &size, extended);
            berth.rent = rent.unwrap_or_default();
            berth.untainted = rent.is_some() && berth.face.taints().is_empty();
            gauge.promised = score::amounts(&host.nominated.requests, extended);
            by_name.extend(host.node.as_ref().map(|node| (&*node.meta.name, berths.len())));
            berths.push(berth);
            gauges.push(gauge);
        }
        Self { berths, gauges, by_name, open }
    }
}
