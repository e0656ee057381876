//! The writer's loop in a live controller: everything comes in here, and goes out in position order.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tenon_model::Timestamp;
use tokio::sync::mpsc::{Receiver, UnboundedReceiver};

use super::Inbound;
use super::dispatch::Dispatcher;
use super::hosting::Hosts;
use super::vitals::Pulse;
use crate::message::{Author, Fact, Message, Order, Outcome};
use crate::ports::Observer;
use crate::writer::{self, Writer};

/// Facts wait while the actors are this many records behind.
const MOST_UNANSWERED: usize = 4096;
/// How much one flush may cover, so that a flood of facts delays no effect for long.
const MOST_PER_TURN: usize = 512;
const FLUSH_INTERVAL: Duration = Duration::from_millis(writer::FLUSH_INTERVAL.0.unsigned_abs());
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);
/// Time never runs backwards within an epoch, so every timer waits out a step back. Beyond this, a restart is quicker.
const LONGEST_SETBACK: tenon_model::Duration = tenon_model::Duration::seconds(30);

pub(super) struct Bus {
    pub writer: Writer,
    pub hosts: Hosts,
    pub dispatcher: Dispatcher,
    pub inbound: UnboundedReceiver<Inbound>,
    pub facts: Receiver<Fact>,
    pub pulse: Arc<Pulse>,
    pub observer: Arc<dyn Observer>,
    pub clock: fn() -> Timestamp,
}

#[derive(Default)]
struct Flow {
    unanswered: usize,
    /// Those of them that are searches.
    searches: usize,
    /// The world is held back until the actors have caught up, for a snapshot or a stop.
    pausing: bool,
    stopping: bool,
    broken: bool,
    held: Vec<(Order, Outcome)>,
}

impl Flow {
    fn takes_facts(&self) -> bool {
        !self.pausing && self.unanswered < MOST_UNANSWERED
    }
}

impl Bus {
    pub async fn run(mut self) {
        let mut flow = Flow::default();
        let (mut flushed, mut measured) = (Instant::now(), None::<Instant>);
        while !flow.broken && self.clock_is_sound() {
            let alarm = self.writer.next_alarm().filter(|_| !flow.pausing).map(|alarm| alarm - self.now());
            let wait = alarm.map_or(FLUSH_INTERVAL, |wait| Duration::from_millis(wait.0.max(0).unsigned_abs()));
            self.pulse.depth.store(self.inbound.len() + self.facts.len(), Ordering::Relaxed);
            self.pulse.set_busy(false);
            tokio::select! {
                biased;
                Some(inbound) = self.inbound.recv() => self.receive(inbound, &mut flow),
                Some(fact) = self.facts.recv(), if flow.takes_facts() => self.observe(fact, &mut flow),
                () = tokio::time::sleep(wait.min(FLUSH_INTERVAL)) => {}
            }
            self.pulse.set_busy(true);
            self.take_what_waits(&mut flow);
            if !flow.pausing {
                self.writer.ring_alarms(self.now());
            }
            if self.writer.has_orders() || flushed.elapsed() >= FLUSH_INTERVAL {
                let started = Instant::now();
                let orders = self.writer.release_orders(self.now());
                flushed = Instant::now();
                if !orders.is_empty() {
                    self.observer.flushed(flushed - started);
                }
                orders.into_iter().filter(|_| !flow.stopping).for_each(|order| self.dispatcher.start(order));
            }
            self.deliver(&mut flow);

            if measured.is_none_or(|last| last.elapsed() >= MEASURE_INTERVAL) {
                self.writer.measure(self.now()).inspect(|journal| self.observer.measured(*journal));
                measured = Some(Instant::now());
            }
            self.pause_if_due(&mut flow);
            if flow.pausing && flow.unanswered == 0 {
                if flow.stopping {
                    // A failure to write was logged when it happened.
                    _ = self.writer.close(self.now());
                    return;
                }
                self.snapshot(&mut flow).await;
            }
        }
        self.writer.flush(self.now());
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }

    fn clock_is_sound(&self) -> bool {
        let setback = self.writer.time() - self.now();
        if setback > LONGEST_SETBACK {
            tracing::error!(by = %setback, "the clock was set back, so the controller stops to start afresh");
        }
        setback <= LONGEST_SETBACK
    }

    /// A pause lasts until everyone has answered, and nothing should wait for a search.
    fn pause_if_due(&self, flow: &mut Flow) {
        flow.pausing |= flow.searches == 0 && self.writer.wants_snapshot(self.now());
    }

    fn take_what_waits(&mut self, flow: &mut Flow) {
        for _ in 0..MOST_PER_TURN {
            self.pause_if_due(flow);
            let inbound = self.inbound.try_recv().ok().map(|inbound| self.receive(inbound, flow));
            let fact = flow.takes_facts().then(|| self.facts.try_recv().ok()).flatten();
            if fact.map(|fact| self.observe(fact, flow)).or(inbound).is_none() {
                break;
            }
        }
    }

    fn observe(&mut self, fact: Fact, flow: &mut Flow) {
        if let Fact::Observed(change) = &fact
            && self.writer.is_synced()
        {
            self.observer.changing(change, self.writer.view(), self.now());
        }
        self.writer.observe(self.now(), None, Message::Fact(fact));
        self.deliver(flow);
    }

    fn receive(&mut self, inbound: Inbound, flow: &mut Flow) {
        match inbound {
            Inbound::Answer { author, cause, messages } => {
                flow.unanswered -= 1;
                flow.searches -= usize::from(author == Author::Search);
                self.writer.append(self.now(), author, Some(cause), messages);
            }
            // The last look at a node must be fresh, so it is taken again.
            Inbound::Outcome(order, Outcome::Inspected(_)) if flow.pausing => {
                flow.held.push((order, Outcome::Failed("it waited for a snapshot".into())));
            }
            Inbound::Outcome(order, outcome) if flow.pausing => flow.held.push((order, outcome)),
            Inbound::Outcome(order, outcome) => {
                self.dispatcher.finish(&order);
                self.writer.report(self.now(), &order, outcome);
            }
            Inbound::Read(reply) => _ = reply.send(self.writer.reader()),
            Inbound::Chapters(reply) => _ = reply.send(self.writer.chapters()),
            Inbound::View(reply) => _ = reply.send(self.writer.is_synced().then(|| self.writer.view().clone())),
            Inbound::Stop => (flow.pausing, flow.stopping) = (true, true),
            Inbound::Lost(author) => {
                tracing::error!(actor = author.name(), "an actor has died, so the controller stops");
                flow.broken = true;
            }
        }
        self.deliver(flow);
    }

    fn deliver(&mut self, flow: &mut Flow) {
        for entry in self.writer.take_entries() {
            flow.unanswered += self.hosts.deliver(&entry);
            flow.searches += usize::from(entry.delivery.is_some() && entry.worker == Some(Author::Search));
            self.observer.appended(&entry.record, self.writer.view());
        }
    }

    async fn snapshot(&mut self, flow: &mut Flow) {
        match self.hosts.copy_states().await {
            Some(machines) => self.writer.snapshot(self.now(), &machines),
            None => flow.broken = true,
        }
        // What came meanwhile has waited for the snapshot too.
        for _ in 0..self.inbound.len() {
            self.inbound.try_recv().into_iter().for_each(|inbound| self.receive(inbound, flow));
        }
        flow.pausing = flow.stopping;
        self.deliver(flow);
        for (order, outcome) in std::mem::take(&mut flow.held) {
            self.receive(Inbound::Outcome(order, outcome), flow);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use tenon_model::{ClusterView, ObjectName};
    use tokio::sync::mpsc;

    use super::*;
    use crate::live::tests::Nowhere;
    use crate::live::vitals::Vitals;
    use crate::message::{ActorId, ClusterEffect, Inspection, Record, Target, Ticket};
    use crate::{Retention, Setup};

    #[derive(Default)]
    struct Outcomes(Mutex<Vec<Outcome>>);

    impl Observer for Outcomes {
        fn appended(&self, record: &Record, _: &ClusterView) {
            if let Message::Outcome(_, outcome) = &record.message {
                self.0.lock().unwrap().push(outcome.clone());
            }
        }
    }

    #[test]
    fn a_look_that_ends_during_a_snapshot_is_taken_again() {
        let outcomes = Arc::new(Outcomes::default());
        actix::System::new().block_on(async {
            let clock = || Timestamp(1000);
            let setup = Setup { settings: Default::default(), catalog: Arc::default(), seed: 1, journal: None };
            let (writer, machines) = Writer::open(setup, None, Retention::default(), clock()).unwrap();
            let ((sender, inbound), (_facts, facts)) = (mpsc::unbounded_channel(), mpsc::channel(1));
            let (vitals, observer, nowhere) = (Vitals::new(), outcomes.clone() as Arc<dyn Observer>, Arc::new(Nowhere));
            let hosts = Hosts::start(machines, &sender, &vitals, &observer);
            let runtime = tokio::runtime::Handle::current();
            let dispatcher = Dispatcher::new(runtime, nowhere.clone(), nowhere, sender.clone(), false);
            let mut bus = Bus { writer, hosts, dispatcher, inbound, facts, pulse: vitals.writer, observer, clock };

            let look = ClusterEffect::Inspect(Target { name: ObjectName::cluster("node"), uid: "uid".into() });
            let ticket = Ticket { actor: ActorId::Disruptor, serial: 1 };
            let order = Order { ticket, position: 1, effect: Arc::new(look.into()) };
            let inspection = Inspection { node: Arc::default(), pods: Vec::new(), pdbs: Vec::new() };
            assert!(sender.send(Inbound::Outcome(order, Outcome::Inspected(inspection))).is_ok());
            let mut flow = Flow { pausing: true, ..Flow::default() };
            bus.snapshot(&mut flow).await;
            assert!(!flow.pausing);
        });
        assert!(matches!(outcomes.0.lock().unwrap()[..], [Outcome::Failed(_)]));
    }
}
