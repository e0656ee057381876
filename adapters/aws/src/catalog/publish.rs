//! Keeps the controller's catalogue in step with AWS, by journaling only what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenon_actors::message::Fact;
use tenon_model::{CapacityType, Catalog, ClassNotes, CloudNotes, Money, Name, Offering, Reservation, keys};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use crate::api::AwsError;
use crate::lock;
use crate::provider::Core;

const TYPES_INTERVAL: Duration = Duration::from_secs(12 * 3600);
const SPOT_INTERVAL: Duration = Duration::from_secs(3600);
/// Nothing launches without types, while prices have a fallback.
const TYPES_RETRY: Duration = Duration::from_secs(15);
const PRICES_RETRY: Duration = Duration::from_secs(600);
/// The first reading holds up the controller's start, and its probes.
const FIRST_READING: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Types,
    OnDemandPrices,
    SpotPrices,
}

#[derive(Default)]
pub(crate) struct Publisher {
    latest: Mutex<Arc<Catalog>>,
    /// The controller that listens, and the catalogue as it has it.
    listener: tokio::sync::Mutex<Option<(mpsc::Sender<Fact>, Arc<Catalog>)>>,
    due: Mutex<BTreeMap<Source, Instant>>,
}

impl Core {
    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.publisher.latest).clone()
    }

    fn sources(&self) -> Vec<Source> {
        let price_list = !self.config.isolated_vpc && self.market.has_price_list();
        [Source::Types, Source::SpotPrices].into_iter().chain(price_list.then_some(Source::OnDemandPrices)).collect()
    }

    /// What is not read in time is left to [`Self::follow_market`].
    pub async fn read_market(&self) {
        let readings = self.sources().into_iter().map(|source| self.read(source));
        _ = timeout(FIRST_READING, futures::future::join_all(readings)).await;
        self.publish_catalog().await;
    }

    pub async fn follow_market(&self) {
        let follow = |source| async move {
            loop {
                let due = lock(&self.publisher.due).get(&source).copied();
                sleep_until(due.unwrap_or_else(Instant::now)).await;
                self.read(source).await;
                self.publish_catalog().await;
            }
        };
        futures::future::join_all(self.sources().into_iter().map(follow)).await;
    }

    async fn read(&self, source: Source) {
        let warn = |prices: &'static str| move |error: &AwsError| tracing::warn!(%error, prices, "failed reading prices; the last or built-in ones stay");
        let wait = match source {
            Source::Types => {
                let result = self.market.read_types().await;
                let result = result.inspect_err(|error| tracing::error!(%error, "failed reading instance types"));
                result.map_or(TYPES_RETRY, |()| TYPES_INTERVAL)
            }
            Source::OnDemandPrices => {
                let result = self.market.read_on_demand_prices().await.inspect_err(warn("on-demand"));
                result.map_or(PRICES_RETRY, |()| TYPES_INTERVAL)
            }
            Source::SpotPrices => {
                let result = self.market.read_spot_prices().await.inspect_err(warn("spot"));
                result.map_or(PRICES_RETRY, |()| SPOT_INTERVAL)
            }
        };
        lock(&self.publisher.due).insert(source, Instant::now() + wait);
    }

    /// From now on, changes to `known` are sent as facts.
    pub async fn report_catalog_to(&self, facts: mpsc::Sender<Fact>, known: Arc<Catalog>) {
        *self.publisher.listener.lock().await = Some((facts, known));
        self.publish_catalog().await;
    }

    pub async fn publish_catalog(&self) {
        let mut listener = self.publisher.listener.lock().await;
        let catalog = Arc::new(self.annotated(self.market.catalog()));
        *lock(&self.publisher.latest) = catalog.clone();
        if let Some((facts, known)) = &mut *listener
            && let Some(change) = known.change_to(&catalog)
        {
            _ = facts.send(Fact::CatalogChanged(Arc::new(change))).await;
            *known = catalog;
        }
    }

    /// Adds what the classes have found: reservations, full subnets, and the types that they cannot use.
    fn annotated(&self, mut catalog: Catalog) -> Catalog {
        let mut notes = CloudNotes { retired: self.market.retired(), ..CloudNotes::default() };
        let mut reservations = BTreeMap::new();
        let records = self.market.records();
        for resolved in self.classes.all() {
            let full = resolved.subnets.iter().filter(|subnet| self.room.is_out_of_addresses(&subnet.id));
            notes.full_subnets.extend(full.map(|subnet| subnet.id.as_str().into()));
            let unsuited = records.iter().filter(|record| !resolved.suits(&record.info));
            let unsuited: BTreeSet<Name> = unsuited.map(|record| record.instance_type.name.clone()).collect();
            let placement_group = resolved.placement_group.as_ref().map(|group| group.id.as_str().into());
            let excluded = self.exclusions.of(&resolved);
            let of_class = ClassNotes {
                unsuited,
                placement_group,
                unavailable: excluded.offerings,
                full_zones: excluded.zones,
                cluster_ca_hash: resolved.cluster.ca_hash.clone(),
            };
            notes.classes.insert(resolved.class.meta.name.clone(), of_class);
            reservations.extend(resolved.reservations.iter().map(|it| (it.id.clone(), it.clone())));
        }

        let mut held = BTreeMap::<Name, u32>::new();
        for claim in self.cluster.claims().borrow().iter().flat_map(BTreeMap::values).filter(|it| it.is_launched()) {
            if let Some(id) = claim.meta.labels.get(keys::RESERVATION_ID) {
                *held.entry(id.clone()).or_default() += 1;
            }
        }
        for (id, reservation) in reservations {
            let Some(listed) = catalog.types.iter_mut().find(|it| *it.name == reservation.instance_type) else {
                continue;
            };
            let free = if reservation.is_expiring() { 0 } else { u32::try_from(self.room.left(&id)).unwrap_or(0) };
            let instances = free.saturating_add(held.get(id.as_str()).copied().unwrap_or(0));
            let kind = reservation.kind();
            listed.offerings.push(Offering {
                zone: reservation.availability_zone.into(),
                capacity_type: CapacityType::Reserved,
                // It is paid for whether it is used or not.
                price: Money(1),
                reservation: Some(Reservation { id: id.into(), kind, instances }),
            });
        }
        Catalog { cloud: Some(notes), ..catalog }
    }
}
