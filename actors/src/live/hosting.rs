//! One actix actor, on an arbiter of its own, for each state machine and for each worker.

use actix::{Actor, Addr, Arbiter, Context, Handler, MessageResult};
use tokio::sync::mpsc::UnboundedSender;

use super::Inbound;
use crate::ledger::{self, Entry};
use crate::machine::{Delivery, Machine};
use crate::message::{ActorId, Author};

/// Hosts a state machine, or with none a worker.
struct Host {
    author: Author,
    machine: Option<Machine>,
    writer: UnboundedSender<Inbound>,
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

impl actix::Message for Delivery {
    type Result = ();
}

impl Handler<Delivery> for Host {
    type Result = ();

    fn handle(&mut self, delivery: Delivery, _: &mut Context<Self>) {
        let messages = match &mut self.machine {
            Some(machine) => machine.step(&delivery),
            None => ledger::plan(&delivery),
        };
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

pub(super) struct Hosts {
    actors: Vec<Addr<Host>>,
    planner: Addr<Host>,
    search: Addr<Host>,
}

impl Hosts {
    /// Must be called within an actix system, whose end stops the arbiters.
    pub fn start(machines: [Machine; 5], writer: &UnboundedSender<Inbound>) -> Self {
        let start = |author, machine| {
            let writer = writer.clone();
            Host::start_in_arbiter(&Arbiter::new().handle(), move |_| Host { author, machine, writer })
        };
        let actors =
            ActorId::ALL.into_iter().zip(machines).map(|(id, machine)| start(Author::Actor(id), Some(machine)));
        Self { actors: actors.collect(), planner: start(Author::Planner, None), search: start(Author::Search, None) }
    }

    /// Returns how many answers to expect. `do_send` ignores mailbox sizes, so the writer bounds that sum itself.
    pub fn deliver(&self, entry: &Entry) -> usize {
        let Some(delivery) = &entry.delivery else { return 0 };
        let actors = entry.actors.iter().map(|actor| &self.actors[*actor as usize]);
        let worker = entry.worker.map(|worker| if worker == Author::Planner { &self.planner } else { &self.search });
        let hosts = actors.chain(worker);
        hosts.inspect(|host| host.do_send(delivery.clone())).count()
    }

    pub async fn copy_states(&self) -> Option<Vec<Machine>> {
        let mut machines = Vec::new();
        for actor in &self.actors {
            machines.push(actor.send(CopyState).await.ok()??);
        }
        Some(machines)
    }
}
