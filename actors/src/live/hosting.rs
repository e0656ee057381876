//! One actix actor, on an arbiter of its own, for each state machine and for each worker.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use actix::{Actor, Addr, Arbiter, Context, Handler, MessageResult};
use tokio::sync::mpsc::UnboundedSender;

use super::Inbound;
use super::vitals::{Pulse, Vitals};
use crate::ledger::{self, Entry};
use crate::machine::{Delivery, Machine};
use crate::message::{ActorId, Author};
use crate::ports::Observer;

/// Hosts a state machine, or with none a worker.
struct Host {
    author: Author,
    machine: Option<Machine>,
    writer: UnboundedSender<Inbound>,
    pulse: Arc<Pulse>,
    observer: Arc<dyn Observer>,
}

impl Actor for Host {
    type Context = Context<Self>;
}

impl Drop for Host {
    /// An actor that has panicked will never answer, and the writer must not wait for it.
    fn drop(&mut self) {
        _ = self.writer.send(Inbound::Lost(self.author));
    }
}

struct Mail {
    delivery: Delivery,
    sent: Instant,
}

impl actix::Message for Mail {
    type Result = ();
}

impl Handler<Mail> for Host {
    type Result = ();

    fn handle(&mut self, Mail { delivery, sent }: Mail, _: &mut Context<Self>) {
        let started = Instant::now();
        self.pulse.set_busy(true);
        let messages = match &mut self.machine {
            Some(machine) => machine.step(&delivery),
            None => ledger::plan(&delivery),
        };
        if self.author == Author::Planner {
            crate::logs::log_planning(&delivery.record, started.elapsed());
        }
        self.observer.stepped(self.author, &delivery.record, started - sent, started.elapsed());
        self.pulse.set_busy(false);
        self.pulse.depth.fetch_sub(1, Ordering::Relaxed);
        _ = self.writer.send(Inbound::Answer { author: self.author, cause: delivery.record.position, messages });
    }
}

struct CopyState;

impl actix::Message for CopyState {
    type Result = Option<Machine>;
}

impl Handler<CopyState> for Host {
    type Result = MessageResult<CopyState>;

    fn handle(&mut self, _: CopyState, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.machine.clone())
    }
}

/// In the order of [`Vitals::hosts`].
pub(super) struct Hosts(Vec<(Author, Addr<Host>, Arc<Pulse>)>);

impl Hosts {
    /// Must be called within an actix system, whose end stops the arbiters.
    pub fn start(
        machines: [Machine; 5],
        writer: &UnboundedSender<Inbound>,
        vitals: &Vitals,
        observer: &Arc<dyn Observer>,
    ) -> Self {
        let mut machines = machines.into_iter();
        let hosts = vitals.hosts.iter().cloned().map(|(author, pulse)| {
            let (machine, writer, observer) = (machines.next(), writer.clone(), observer.clone());
            let host = Host { author, machine, writer, pulse: pulse.clone(), observer };
            (author, Host::start_in_arbiter(&Arbiter::new().handle(), move |_| host), pulse)
        });
        Self(hosts.collect())
    }

    /// Returns how many answers to expect. `do_send` ignores mailbox sizes, so the writer bounds that sum itself.
    pub fn deliver(&self, entry: &Entry) -> usize {
        let Some(delivery) = &entry.delivery else { return 0 };
        let listens = |author: Author| match author {
            Author::Actor(actor) => entry.actors.contains(&actor),
            worker => entry.worker == Some(worker),
        };
        let mut count = 0;
        for (_, host, pulse) in self.0.iter().filter(|(author, ..)| listens(*author)) {
            pulse.depth.fetch_add(1, Ordering::Relaxed);
            host.do_send(Mail { delivery: delivery.clone(), sent: Instant::now() });
            count += 1;
        }
        count
    }

    pub async fn copy_states(&self) -> Option<Vec<Machine>> {
        let mut machines = Vec::new();
        for (_, actor, _) in self.0.iter().take(ActorId::ALL.len()) {
            machines.push(actor.send(CopyState).await.ok()??);
        }
        Some(machines)
    }
}
