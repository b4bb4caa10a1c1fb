use jiff::tz::TimeZone;
use proptest::prelude::*;
use scheduler::{JobId, JobRef, Kind, TaskRange, Time, Value};

use super::*;
use crate::stock_site;
use crate::tests::{seeded, value};

const KINDS: [Kind; 5] = [
    Kind::Integer,
    Kind::Real,
    Kind::Memory,
    Kind::Time,
    Kind::Flag,
];

fn calendar() -> Calendar {
    Calendar::new(TimeZone::UTC, Time(1_800_000_000_000))
}

#[test]
fn a_capital_counts_in_1024s_and_a_small_letter_in_1000s() {
    for text in [
        "5G",
        "5GB",
        "5Gb",
        "5 GB",
        "5GiB",
        "5gib",
        "5120M",
        "0x140000000",
    ] {
        assert_eq!(parse_memory(text), Ok(5 << 30), "{text}");
    }
    for text in ["0.5g", ".5gb", "500m", "5e8", "500000000B"] {
        assert_eq!(parse_memory(text), Ok(500_000_000), "{text}");
    }
    for text in ["", "G", "-1G", "5X", "1,5G", "nan", "99999999999T"] {
        assert!(parse_memory(text).unwrap_err().contains("4G"), "{text}");
    }
}

#[test]
fn a_time_is_read_only_where_it_has_one_meaning() {
    for text in [
        "5400",
        "1:30:00",
        "1:30:",
        ":90:",
        "0:1:30:00",
        "0-01:30:00",
        "1.5h",
        "1h30m",
    ] {
        assert_eq!(parse_time(text), Ok(5400), "{text}");
    }
    assert!(
        parse_time("1:30")
            .unwrap_err()
            .contains("1:30:00 or 0:1:30")
    );
    assert!(parse_time("-1:00:00").is_err());
}

#[test]
fn blanks_in_a_resource_list_do_not_change_it() {
    let site = stock_site("ann", []);
    for list in [
        "h_vmem=8G,h_rt=60",
        "h_vmem = 8 GB, h_rt=60,",
        "h_rt=1 h_vmem=8G h_rt=0:1:0",
    ] {
        let mut asks = parse_resources(&site, list).unwrap();
        asks.sort_by(|a, b| a.name.cmp(&b.name));
        assert_eq!(
            format_resources(&site, &asks),
            "h_rt=60,h_vmem=8G",
            "{list}"
        );
    }
    assert!(
        parse_resources(&site, "h_vemm=1G")
            .unwrap_err()
            .contains("h_vmem?")
    );
    assert!(parse_resources(&site, "gpu=1.5").is_err());
}

#[test]
fn a_name_that_starts_with_a_digit_is_not_an_id() {
    let targets = parse_targets("12.2-8:3,01.align.sh").unwrap();
    assert_eq!(targets[0].job, JobRef::Id(JobId(12)));
    assert_eq!(targets[0].tasks.map(format_range).unwrap(), "2-8:3");
    assert_eq!(targets[1].job, JobRef::Name("01.align.sh".into()));
}

#[test]
fn a_date_may_leave_out_its_century_or_year() {
    for text in ["202712241830.05", "2712241830.05", "12241830.05"] {
        let time = calendar().parse(text).unwrap();
        assert_eq!(
            calendar().long(time).to_string(),
            "Fri Dec 24 18:30:05 2027"
        );
    }
    assert!(calendar().parse("02301200").is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_read_or_refused(text in value()) {
        for kind in KINDS {
            let _ = parse_value(kind, &text);
        }
        let _ = (parse_targets(&text), parse_queues(&text), calendar().parse(&text));
        prop_assert!(parse_tasks(&text).ok().is_none_or(TaskRange::is_valid));
        if let Ok(slots) = parse_slots(&text) {
            prop_assert_eq!(parse_slots(&format_slots(&slots)), Ok(slots));
        }
    }

    #[test]
    fn any_resource_list_is_read_or_refused(parts in prop::collection::vec((value(), value()), 1..3)) {
        let site = stock_site("ann", []);
        for (name, text) in parts {
            let _ = parse_resources(&site, &format!("{name}={text},h_vmem={text} h_rt={name}"));
        }
    }

    #[test]
    fn a_printed_amount_reads_back(digits in 0..1_000_000_i64, shift in 0..30_u32) {
        let amount = Value::Amount(digits << shift);
        for kind in [Kind::Integer, Kind::Real, Kind::Memory, Kind::Time] {
            prop_assert_eq!(parse_value(kind, &format_value(kind, &amount)), Ok(amount.clone()));
        }
        prop_assert_eq!(parse_time(&format_time(digits)), Ok(digits));
    }
}

#[test]
fn a_list_of_tasks_is_taken_if_it_adds_up_to_one_range() {
    let read = |list| parse_tasks(list).map(format_range).ok();
    for (list, range) in [
        ("1,2,3", "1-3:1"),
        ("9,1,5", "1-9:4"),
        ("1-3,4-6", "1-6:1"),
        ("1-4:2,5", "1-5:2"),
        ("1,3-4:9", "1-3:2"),
    ] {
        assert_eq!(read(list).as_deref(), Some(range));
    }
    for list in ["1,2,5", "1-3,5", "1-3,3-5", ","] {
        assert_eq!(read(list), None, "{list}");
    }
}
