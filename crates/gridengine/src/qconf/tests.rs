use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use scheduler::TaskRange;

use super::admin::{Draft, Outcome, Stream};
use super::attributes::{self, Edit};
use super::text::Document;
use super::{classes, complexes, objects, quotas};
use crate::stock_site;

const QUOTAS: &str = "{
   name         shares
   description  \"for # each\"
   enabled      TRUE
   limit        name first users {*,!ann} hosts {@allhosts} to slots=$num_proc*1.5,h_vmem=10G
   limit        projects !* pes orte queues all.q to slots=30
}
";

fn fresh() -> Draft {
    Draft {
        site: stock_site("ann", ["compute"]),
        most_slots: 4,
        author: "ann@master".into(),
        ..Draft::default()
    }
}

fn file(text: &str) -> Document {
    Document::parse("file", text).unwrap()
}

fn edit(draft: &mut Draft, edit: Edit, setting: &str, value: &str, target: &str) -> Outcome {
    let changes = [(setting.to_owned(), value.to_owned())];
    attributes::apply(draft, &classes::queue(), edit, &changes, target)
}

fn setting(draft: &mut Draft, name: &str) -> String {
    let text = objects::show(draft, &classes::queue(), "all.q").unwrap();
    let line = text
        .lines()
        .find(|line| line.split(' ').next() == Some(name));
    line.unwrap()[22..].to_owned()
}

fn warnings(draft: &Draft) -> Vec<&str> {
    let on_stderr = draft
        .notes
        .iter()
        .filter(|(stream, _)| *stream == Stream::Err);
    on_stderr
        .filter_map(|(_, note)| note.strip_prefix("warning: "))
        .collect()
}

#[test]
fn every_stock_object_reads_back_unchanged_and_without_a_warning() {
    for class in classes::all() {
        let mut draft = fresh();
        let global = class.exists(&draft, "global").then(|| "global".to_owned());
        for name in (class.names)(&draft).into_iter().chain(global) {
            let text = objects::show(&mut draft, &class, &name).unwrap();
            let before = draft.site.clone();
            objects::modify(&mut draft, &class, None, &file(&text)).unwrap();
            assert_eq!(draft.site, before, "{name}");
        }
        assert_eq!(warnings(&draft), [""; 0]);
    }
    let mut draft = fresh();
    let table = complexes::print(&draft.site.resources);
    complexes::load(&mut draft, &file(&table)).unwrap();
    assert_eq!(draft.site, fresh().site);
    assert_eq!(draft.site.validate(), Ok(()));
}

#[test]
fn max_aj_tasks_is_the_real_limit() {
    let (_, class) = objects::parse_option("-sconf").unwrap();
    let shown = class
        .field("max_aj_tasks")
        .unwrap()
        .get(&mut fresh(), "global");
    assert_eq!(shown.default, TaskRange::LIMIT.to_string());
}

#[test]
fn a_hosts_own_value_leaves_the_default_at_all_of_each_hosts_slots() {
    let mut draft = fresh();
    edit(&mut draft, Edit::Modify, "slots", "2", "all.q@node001").unwrap();
    edit(&mut draft, Edit::Add, "slots", "[@compute=3]", "all.q").unwrap();
    assert_eq!(setting(&mut draft, "slots"), "4,[node001=2],[@compute=3]");
    edit(&mut draft, Edit::Delete, "slots", "[node001=2]", "all.q").unwrap();
    assert_eq!(setting(&mut draft, "slots"), "4,[@compute=3]");
    assert_eq!(draft.site.queues["all.q"].slots.default, None);
}

#[test]
fn list_items_are_matched_by_resource_and_keep_their_spelling() {
    let mut draft = fresh();
    for (how, value, expected) in [
        (Edit::Add, "mf=1.5G, gpu=2", "mem_free=1.5G,gpu=2"),
        (Edit::Add, "gpu=9", "mem_free=1.5G,gpu=2"),
        (Edit::Modify, "mem_free=8 GB", "mem_free=8GB,gpu=2"),
        (Edit::Delete, "mf", "gpu=2"),
        (Edit::Replace, "NONE", "NONE"),
    ] {
        edit(&mut draft, how, "complex_values", value, "all.q").unwrap();
        assert_eq!(setting(&mut draft, "complex_values"), expected);
    }
}

#[test]
fn a_setting_with_no_effect_is_kept_and_named_until_its_object_goes() {
    let (mut draft, class) = (fresh(), classes::queue());
    let text = "qname b.q\nsuspend_interval 0:5:0\nsubordinate_list all.q=1\n";
    objects::add(&mut draft, &class, &file(text)).unwrap();
    let [warning] = warnings(&draft)[..] else {
        panic!("{:?}", draft.notes)
    };
    assert!(warning.starts_with("subordinate_list all.q=1 is kept, but has no effect"));
    assert!(
        objects::show(&mut draft, &class, "b.q")
            .unwrap()
            .contains(" all.q=1\n")
    );
    objects::delete(&mut draft, &class, "b.q").unwrap();
    assert_eq!(draft.site, fresh().site);
}

#[test]
fn an_edit_keeps_what_someone_else_changed_meanwhile() {
    let (mut draft, class) = (fresh(), classes::queue());
    let opened = objects::show(&mut draft, &class, "all.q").unwrap();
    edit(&mut draft, Edit::Modify, "h_rt", "1:00:00", "all.q").unwrap();
    let saved = file(&opened.replace("/bin/bash", "/bin/sh"));
    objects::modify(&mut draft, &class, Some(&file(&opened)), &saved).unwrap();
    assert_eq!(setting(&mut draft, "h_rt"), "1:00:00");
    assert_eq!(setting(&mut draft, "shell"), "/bin/sh");
}

#[test]
fn a_file_from_windows_gives_the_same_queue_as_a_clean_one() {
    let clean = "qname b.q\npe_list smp orte\nslots 1,[node001=2]\nrerun TRUE\n";
    let saved = "\u{feff}# for Zoë\r\nQNAME\tb.q \r\n\r\npe_list smp, \\ \r\n  # next\r\n orte # both\r\n\
                 slots\u{a0}1, \\\r\n [ Node001 = 2 ]\r\nrerun yes";
    let [a, b] = [clean, saved].map(|text| {
        let mut draft = fresh();
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, text).unwrap();
        let document = Document::open(saved.path().to_str().unwrap()).unwrap();
        objects::add(&mut draft, &classes::queue(), &document).unwrap();
        draft.site
    });
    assert_eq!(a, b);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, expected) in [
        (
            "qname b.q\n\nslot 4",
            "file:3: \"slot\" is not a setting of a cluster queue; did you mean slots?",
        ),
        (
            "qname b.q\nh_vmem lots",
            "file:2: h_vmem: cannot read \"lots\"",
        ),
        (
            "qname b.q\nslots 1\nslots 2",
            "file:3: slots is there twice",
        ),
        ("qname b.q\nslots 1,[node001=2", "file:2: slots: "),
        (
            "qname b.q\nhostlist allhosts",
            "file:2: hostlist: no node will be called \"allhosts\"",
        ),
        (
            "qname b.q\nslots 1,[@typo=2]",
            "file:2: Host group \"@typo\" does not exist",
        ),
        ("slots 1", "file: there is no line `qname NAME`"),
    ] {
        let error = objects::add(&mut fresh(), &classes::queue(), &file(text)).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn quota_sets_read_back_and_allow_blanks_in_their_lists() {
    let loose = QUOTAS
        .replace("{*,!ann}", "{ *, !ann }")
        .replace(",h_vmem", ", h_vmem");
    for text in [QUOTAS, &loose] {
        let mut draft = fresh();
        quotas::add(&mut draft, &file(text)).unwrap();
        assert_eq!(quotas::show(&draft, &[]).unwrap(), QUOTAS);
    }
}

#[test]
fn built_in_complexes_keep_their_type_and_their_place() {
    let table = complexes::print(&fresh().site.resources);
    for (from, to, expected) in [
        ("\nh_rt ", "\n# ", "\"h_rt\" cannot be deleted"),
        (
            "h_vmem     MEMORY",
            "h_vmem     INT",
            "must stay of type MEMORY",
        ),
    ] {
        let error = complexes::load(&mut fresh(), &file(&table.replace(from, to))).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

/// Strings of the pieces that the parsers give a meaning to, and of anything else.
fn jumble() -> impl Strategy<Value = String> {
    let pieces = "[ ] { } , = @ ! * $ \\ \" # / - : 0 7 1e99 99999999999999999999 G é NONE INFINITY \
                  node001 all.q slots h_vmem num_proc users hosts to name limit INT <= YES";
    let pieces: Vec<_> = pieces
        .split(' ')
        .chain([" ", " ", "\n"])
        .map(String::from)
        .collect();
    let piece = prop_oneof![9 => prop::sample::select(pieces), 1 => any::<String>()];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        cases: 400,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_file_makes_a_parser_panic(text in jumble()) {
        let rule = format!("{{\nname a\nlimit {text}\nlimit to slots={text}\n}}");
        let row = format!("a b INT <= YES YES {text}");
        for document in [text, rule, row].iter().flat_map(|text| Document::parse("file", text)) {
            let _ = quotas::add(&mut fresh(), &document);
            let _ = complexes::load(&mut fresh(), &document);
            let _ = objects::add(&mut fresh(), &classes::queue(), &document);
        }
    }

    #[test]
    fn no_value_or_target_makes_an_edit_panic(value in jumble(), target in jumble()) {
        let mut draft = fresh();
        quotas::add(&mut draft, &file(QUOTAS)).unwrap();
        let names = ["all.q", "global", "@allhosts", "smp", "", "defaultdepartment", "shares/1"];
        for (class, name) in classes::all().iter().zip(names) {
            for (field, how) in class.fields.iter().zip([Edit::Modify, Edit::Add, Edit::Delete].iter().cycle()) {
                let changes = [(field.name.to_owned(), value.clone())];
                let _ = attributes::apply(&mut draft, class, *how, &changes, name);
                let _ = attributes::apply(&mut draft, class, *how, &changes, &target);
            }
        }
    }
}
