//! Types and prices.

use serde_json::json;
use tenon_actors::message::Fact;
use tenon_model::CapacityType::{OnDemand, Spot};
use tenon_model::{Catalog, OfferingKey, keys};

use crate::account::{ZONES, instance_type, set};
use crate::rig::{isolated, isolated_in, wait_until};

fn price(catalog: &Catalog, instance_type: &str, capacity_type: tenon_model::CapacityType) -> Option<f64> {
    let key = OfferingKey { instance_type: instance_type.into(), zone: ZONES[0].into(), capacity_type };
    catalog.offering(&key).map(|offering| offering.price.dollars())
}

#[test]
fn every_page_is_read_even_after_an_empty_one_and_the_built_in_table_fills_in_prices() {
    isolated(async |mut rig| {
        rig.script(|call, _| match (&*call.action, call.get("NextToken")) {
            ("ec2:DescribeInstanceTypes", token) => Some(call.reply(&match token {
                "" => set("instanceTypeSet", [instance_type("m5.large", 2, "nitro")]) + "<nextToken>2</nextToken>",
                "2" => "<instanceTypeSet/><nextToken>3</nextToken>".to_owned(),
                _ => set("instanceTypeSet", [instance_type("m5.xlarge", 4, "nitro"), "<instanceType>bare</instanceType>".into()]) + "<nextToken/>",
            })),
            ("pricing:GetProducts", _) => {
                let dimensions = json!({"free": {"pricePerUnit": {"USD": "0.0000000000"}}, "paid": {"pricePerUnit": {"USD": "0.1230000000"}}});
                let product = json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": {"OnDemand": {"x": {"priceDimensions": dimensions}}}});
                let first = call.json["NextToken"].is_null();
                Some(if first { json!({"PriceList": ["{"], "NextToken": "2"}) } else { json!({"PriceList": [product.to_string()]}) }.into())
            }
            _ => None,
        });
        rig.start().await;
        let catalog = rig.catalog();
        assert_eq!(catalog.types.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["m5.large", "m5.xlarge"]);
        let prices =
            [("m5.large", OnDemand), ("m5.xlarge", OnDemand), ("m5.large", Spot)].map(|it| price(&catalog, it.0, it.1));
        assert_eq!(prices, [Some(0.123), Some(0.192), Some(0.04)]);
        let allocatable = &catalog.types[0].allocatable;
        assert_eq!((allocatable.cpu, allocatable.memory >> 20, allocatable.pods), (1930, 6903, 29));
    });
}

#[test]
fn reserved_interfaces_lower_the_pods_but_not_the_reserved_memory() {
    isolated(async |mut rig| {
        rig.config.sizing = tenon_aws::Sizing { memory_overhead: 0.0, reserved_enis: 1 };
        rig.start().await;
        let allocatable = rig.catalog().instance_type("m5.large").unwrap().allocatable.clone();
        assert_eq!((allocatable.memory >> 20, allocatable.pods), (8192 - 574 - 100, 20));
    });
}

#[test]
fn a_quiet_account_adds_nothing_to_the_journal() {
    isolated(async |mut rig| {
        rig.hurry();
        rig.start().await;
        wait_until("the class is read five times", || rig.objects.statuses.lock().unwrap().len() >= 5).await;
        let [Fact::CatalogChanged(change)] = &rig.facts()[..] else { panic!("{:?}", rig.facts()) };
        assert!(change.types.is_empty() && change.prices.is_empty());
    });
}

#[test]
fn a_type_is_retired_only_when_ec2_says_so_by_name() {
    isolated(async |mut rig| {
        for name in ["gone.large", "omitted.large"] {
            rig.edit_claim(name, |claim| {
                claim.meta.labels.insert(keys::INSTANCE_TYPE.into(), name.into());
                claim.status.provider_id = Some("aws:///us-east-1a/i-1".into());
            });
        }
        rig.script(|call, _| match call.get("InstanceType.1") {
            "" => None,
            "gone.large" => Some(call.error(400, "InvalidInstanceType")),
            _ => Some(call.reply("")),
        });
        rig.start().await;
        wait_until("one is retired", || rig.catalog().lacks("gone.large")).await;
        assert!(!rig.catalog().lacks("omitted.large"));
    });
}

#[test]
fn the_built_in_dollars_never_stand_beside_another_partitions_prices() {
    isolated_in("cn-north-1", async |mut rig| {
        rig.start().await;
        let (catalog, builtin) = (rig.catalog(), tenon_sim::catalog::builtin());
        for capacity_type in [OnDemand, Spot] {
            let offerings = &builtin.instance_type("m5.large").unwrap().offerings;
            let of_table = offerings.iter().find(|it| it.capacity_type == capacity_type).unwrap().price.dollars();
            assert_eq!(price(&catalog, "m5.large", capacity_type), Some(of_table));
        }
        assert!(catalog.synthetic_spot);

        rig.script(|call, _| {
            let terms = json!({"OnDemand": {"x": {"priceDimensions": {"y": {"pricePerUnit": {"CNY": "0.9"}}}}}});
            let product = json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms});
            call.is("pricing:GetProducts").then(|| json!({"PriceList": [product.to_string()]}).into())
        });
        rig.start().await;
        let catalog = rig.catalog();
        let prices =
            [("m5.large", OnDemand), ("m5.large", Spot), ("m5.xlarge", OnDemand)].map(|it| price(&catalog, it.0, it.1));
        assert_eq!(prices, [Some(0.9), Some(0.04), None]);
    });
}
