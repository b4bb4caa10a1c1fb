//! Whatever is typed, no command's parser panics. Also the generators that other tests share.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use protocol::client::Client;

use crate::session::Session;

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Text made of the pieces that parsers look for, as random text would seldom get past the first.
pub fn value() -> impl Strategy<Value = String> {
    let pieces = "h_vmem h_rt slots arch gpu smp all.q node001 TASK_ID env 0 1 7 59 0x 1e99 \
        4294967295 9223372036854775807 99999999999999999999 12311200 G gb iB h inf y n u \
        = , - : . @ * $ { } / ~ # \\ \" ' << é – “ \u{a0} \u{feff}";
    let piece = prop_oneof![
        8 => select(pieces.split(' ').collect::<Vec<_>>()).prop_map(String::from),
        1 => Just(" ".to_owned()),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

/// Options from the list, each followed by a few values.
pub fn words(options: &'static str) -> impl Strategy<Value = Vec<String>> {
    let option = select(options.split_whitespace().collect::<Vec<_>>());
    let group = (option, prop::collection::vec(value(), 0..3));
    prop::collection::vec(group, 0..4).prop_map(|groups| {
        let groups = groups.into_iter();
        let words =
            groups.flat_map(|(option, values)| [option.to_owned()].into_iter().chain(values));
        words.collect()
    })
}

pub fn session_without_master() -> Session {
    Session {
        master: Client::new("/nonexistent/clusterctl/socket".into()),
        ..Session::from_environment()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_command_line_makes_a_job_command_panic(
        arguments in words("-h -u -t -f -l -pe -p -a -- -cj -d -sq -j -b -e -q -slots 12"),
    ) {
        for command in ["qacct", "qalter", "qdel", "qhold", "qmod", "qresub", "qrls"] {
            let arguments = arguments.iter().map(Into::into);
            let _ = crate::run(&mut session_without_master(), command, arguments);
        }
    }
}

#[test]
fn a_master_that_is_away_is_called_qmaster() {
    let failure = crate::run(&mut session_without_master(), "qdel", ["1".into()]).unwrap_err();
    assert!(failure.message("qdel").unwrap().contains("qmaster"));
}

#[test]
fn an_empty_choice_of_jobs_never_means_all_of_them() {
    for arguments in [&["-f"][..], &["-u", ""], &["-u", "ann", ""], &[","]] {
        let arguments = arguments.iter().map(Into::into);
        let failure = crate::run(&mut session_without_master(), "qdel", arguments).unwrap_err();
        assert!(!failure.message("qdel").unwrap().contains("qmaster"));
    }
}
