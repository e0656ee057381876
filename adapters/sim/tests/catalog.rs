use tenon_model::{CapacityType, Money, OfferingKey, Resources};
use tenon_sim::catalog::{builtin, on_zones, parse};

const HEADER: &str = "region: eu-west-1\nzones: eu-west-1a=euw1-az1 eu-west-1b\n\
    columns: type on-demand zones arch cpu memory pods spot reserved\n";

fn key(instance_type: &str, zone: &str, capacity_type: CapacityType) -> OfferingKey {
    OfferingKey { instance_type: instance_type.into(), zone: zone.into(), capacity_type }
}

#[test]
fn the_built_in_table_has_the_figures_of_its_source() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/ec2-us-east-1.jsonl");
    let Ok(text) = std::fs::read_to_string(path) else { return println!("skipped: {path} is absent") };
    let catalog = builtin();
    assert_eq!(catalog.types.len(), text.lines().count());
    for line in text.lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        let own = catalog.instance_type(entry["name"].as_str().unwrap()).unwrap();
        let mut allocatable = Resources::default();
        for (name, amount) in entry["allocatable"].as_object().unwrap() {
            allocatable.set(name, Resources::parse_amount(name, amount.as_str().unwrap()).unwrap());
        }
        assert_eq!(own.allocatable, allocatable, "{}", own.name);
        assert!((own.offerings[0].price.dollars() - entry["on_demand_usd"].as_f64().unwrap()).abs() < 1e-6);
    }
    assert!(parse(&text).unwrap().types == catalog.types);
}

#[test]
fn spot_is_cheaper_than_on_demand_and_differs_by_zone() {
    let catalog = builtin();
    let price = |zone, kind| catalog.offering(&key("m5.large", zone, kind)).unwrap().price;
    assert!(catalog.synthetic_spot);
    assert_eq!(price("us-east-1a", CapacityType::OnDemand), Money(96_000));
    assert!(price("us-east-1a", CapacityType::Spot) < Money(96_000));
    assert_ne!(price("us-east-1a", CapacityType::Spot), price("us-east-1b", CapacityType::Spot));
}

#[test]
fn a_file_may_give_spot_prices_and_reservations_and_leave_out_allocatable() {
    let catalog = parse(&format!("{HEADER}m5.large 0.107 a,b amd64 2 8192 29 a=0.04 b=cr-1:3\n")).unwrap();
    let offering = |zone, kind| catalog.offering(&key("m5.large", zone, kind));
    assert!(!catalog.synthetic_spot);
    assert_eq!(offering("eu-west-1a", CapacityType::Spot).unwrap().price, Money(40_000));
    assert_eq!(offering("eu-west-1b", CapacityType::Spot), None);
    assert_eq!(offering("eu-west-1b", CapacityType::Reserved).unwrap().reservation.as_ref().unwrap().instances, 3);
    let large = &catalog.types[0];
    assert_eq!(
        (large.capacity.memory >> 20, large.allocatable.memory >> 20, large.allocatable.cpu),
        (7577, 6903, 1930)
    );
}

#[test]
fn errors_name_the_line_and_the_column() {
    for (row, start) in [
        ("m5.large cheap a amd64 2 8192 29", "line 4: on-demand: \"cheap\""),
        ("m5.large 0.1 z amd64 2 8192 29", "line 4: zones: \"z\""),
        ("m5.large 0.1 a amd64 2 99999999999999999 29", "line 4: memory:"),
        ("m5.large 0.1 a amd64 2 8192", "line 4: pods: is missing"),
        ("m5.large 0.1 a amd64 2 8192 29 - - extra", "line 4: columns:"),
        ("m5.large 0.1 a amd64 2 8192 29\nm5.large 0.1 a amd64 2 8192 29", "line 5: type: m5.large is listed twice"),
    ] {
        let error = parse(&format!("{HEADER}{row}")).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
    assert!(parse("").is_err());
    assert!(parse("{\"name\": 5}").unwrap_err().to_string().starts_with("line 1: name:"));
}

#[test]
fn the_table_moves_to_another_region() {
    let moved = on_zones(builtin(), ["eu-west-1a", "eu-west-1b"]);
    assert_eq!((&*moved.region, moved.zones.len()), ("eu-west-1", 2));
    assert_eq!(moved.offering(&key("m5.large", "eu-west-1b", CapacityType::OnDemand)).unwrap().price, Money(96_000));
    assert_eq!(moved.offering(&key("m5.large", "us-east-1a", CapacityType::OnDemand)), None);
    assert!(on_zones(builtin(), ["us-east-1b"]) == builtin());
}
