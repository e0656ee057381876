//! What is left of each subnet's addresses and each reservation's instances, between readings.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::config::Config;
use crate::lock;

/// With fewer addresses than this, a node could start next to no pods.
const FEWEST_ADDRESSES: i64 = 4;

#[derive(Default)]
struct Account {
    reported: i64,
    /// By launches since the report.
    spent: i64,
    /// By launches under way.
    held: i64,
}

pub(crate) struct Room {
    /// By subnet id or reservation id.
    accounts: Mutex<BTreeMap<String, Account>>,
    /// Not so with an overlay network, or with the VPC CNI's custom networking.
    pods_use_node_subnets: AtomicBool,
}

impl Room {
    /// Until nodes show otherwise, reserved interfaces are taken to mean custom networking.
    pub fn new(config: &Config) -> Self {
        Self { accounts: Mutex::default(), pods_use_node_subnets: (config.sizing.reserved_enis == 0).into() }
    }

    pub fn pods_use_node_subnets(&self) -> bool {
        self.pods_use_node_subnets.load(Ordering::Relaxed)
    }

    pub fn set_pods_use_node_subnets(&self, seen: bool) {
        self.pods_use_node_subnets.store(seen, Ordering::Relaxed);
    }

    pub fn report(&self, id: &str, free: i64) {
        let mut accounts = lock(&self.accounts);
        let account = accounts.entry(id.to_owned()).or_default();
        (account.reported, account.spent) = (free, 0);
    }

    pub fn left(&self, id: &str) -> i64 {
        lock(&self.accounts).get(id).map_or(0, |account| account.reported - account.spent)
    }

    /// As [`Self::left`], if every launch under way lands here.
    pub fn spare(&self, id: &str) -> i64 {
        lock(&self.accounts).get(id).map_or(0, |account| account.reported - account.spent - account.held)
    }

    /// By EC2's own count, since what a node will use is only a guess.
    pub fn is_out_of_addresses(&self, subnet: &str) -> bool {
        let needed = if self.pods_use_node_subnets() { FEWEST_ADDRESSES } else { 1 };
        lock(&self.accounts).get(subnet).is_some_and(|account| account.reported < needed)
    }

    pub fn hold(&self, amounts: BTreeMap<String, i64>) -> Hold<'_> {
        let mut accounts = lock(&self.accounts);
        amounts.iter().for_each(|(id, amount)| accounts.entry(id.clone()).or_default().held += amount);
        Hold { room: self, amounts }
    }
}

/// Gives back, when it is dropped, all that was not spent.
pub(crate) struct Hold<'a> {
    room: &'a Room,
    amounts: BTreeMap<String, i64>,
}

impl Hold<'_> {
    pub fn spend(&self, id: &str) {
        if let Some((account, amount)) = lock(&self.room.accounts).get_mut(id).zip(self.amounts.get(id)) {
            account.spent += amount;
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut accounts = lock(&self.room.accounts);
        self.amounts.iter().for_each(|(id, amount)| accounts.entry(id.clone()).or_default().held -= amount);
    }
}
