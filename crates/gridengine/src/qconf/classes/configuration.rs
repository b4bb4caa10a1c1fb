//! The global and the scheduler configuration. Little of either applies here.

use scheduler::Site;

use super::Class;
use crate::qconf::codec::{Codec, OPTIONAL_PATH, OPTIONAL_TEXT};
use crate::qconf::field::{Field, Fields};

const BY_QUOTA: &str = "limit slots with a resource quota, -arqs";
const BY_QUEUE: &str = "set it on each queue";
const BY_EVENT: &str = "jobs are placed as soon as anything changes";
const BY_REQUEST: &str = "jobs are placed by seq_no and by what they ask for";
const BY_SHARE: &str = "jobs go by -p, then in turn between users";

const NONE_IN_LOWER_CASE: Codec<Option<String>> = Codec {
    print: |_, text| text.as_deref().unwrap_or("none").to_owned(),
    ..OPTIONAL_TEXT
};

pub fn global() -> Class {
    let c = Fields::<Site> {
        kind: "conf",
        locate: |site, _| site,
    };
    let mailer = Codec {
        read: OPTIONAL_PATH.read,
        ..NONE_IN_LOWER_CASE
    };
    let inert = |name, default| c.inert(name, default, "");
    let fields = vec![
        inert("execd_spool_dir", "none"),
        c.plain("mailer", mailer, |site| &mut site.mailer),
        inert("xterm", "/usr/bin/xterm"),
        c.inert("load_sensor", "none", "give hosts complex_values"),
        c.plain("prolog", NONE_IN_LOWER_CASE, |site| &mut site.hooks.before),
        c.plain("epilog", NONE_IN_LOWER_CASE, |site| &mut site.hooks.after),
        inert("shell_start_mode", "posix_compliant"),
        inert("login_shells", "none"),
        inert("min_uid", "0"),
        inert("min_gid", "0"),
        Field::refused("user_lists", BY_QUEUE),
        Field::refused("xuser_lists", BY_QUEUE),
        Field::refused("projects", BY_QUEUE),
        Field::refused("xprojects", BY_QUEUE),
        c.inert("enforce_project", "false", "set projects on each queue"),
        inert("enforce_user", "auto"),
        inert("load_report_time", "00:00:40"),
        inert("max_unheard", "00:05:00"),
        inert("reschedule_unknown", "00:00:00"),
        inert("loglevel", "log_warning"),
        inert("administrator_mail", "root"),
        inert("set_token_cmd", "none"),
        inert("pag_cmd", "none"),
        inert("token_extend_time", "none"),
        inert("shepherd_cmd", "none"),
        inert("qmaster_params", "none"),
        inert("execd_params", "none"),
        inert("reporting_params", "accounting=true reporting=false"),
        inert("finished_jobs", "100"),
        inert("gid_range", "65400-65500"),
        inert("qlogin_command", "builtin"),
        inert("qlogin_daemon", "builtin"),
        inert("rlogin_command", "builtin"),
        inert("rlogin_daemon", "builtin"),
        inert("rsh_command", "builtin"),
        inert("rsh_daemon", "builtin"),
        c.inert("max_aj_instances", "0", "use `qsub -tc`"),
        inert("max_aj_tasks", "100000000"),
        c.inert("max_u_jobs", "0", BY_QUOTA),
        c.inert("max_jobs", "0", BY_QUOTA),
        inert("auto_user_oticket", "0"),
        inert("auto_user_fshare", "0"),
        c.inert(
            "auto_user_default_project",
            "none",
            "put -P in .sge_request",
        ),
        inert("auto_user_delete_time", "86400"),
        inert("delegated_file_staging", "false"),
        inert("reprioritize", "0"),
        c.inert("jsv_url", "none", "no submission is verified"),
        inert("jsv_allowed_mod", "ac,h,i,e,o,j,M,N,p,w"),
    ];
    Class {
        key: None,
        width: 29,
        fields,
        implied: |_, name| name == "global",
        missing: "configuration {} not defined",
        ..Class::named("conf", c.kind, "configuration")
    }
}

pub fn scheduler() -> Class {
    let c = Fields::<Site> {
        kind: "sconf",
        locate: |site, _| site,
    };
    let settings = [
        ("algorithm", "default", ""),
        ("schedule_interval", "0:0:1", BY_EVENT),
        ("maxujobs", "0", BY_QUOTA),
        ("queue_sort_method", "seqno", BY_REQUEST),
        ("job_load_adjustments", "NONE", BY_REQUEST),
        ("load_adjustment_decay_time", "0:0:0", BY_REQUEST),
        ("load_formula", "np_load_avg", BY_REQUEST),
        ("schedd_job_info", "true", "`qstat -j` always gives reasons"),
        ("flush_submit_sec", "0", BY_EVENT),
        ("flush_finish_sec", "0", BY_EVENT),
        ("params", "none", ""),
        ("reprioritize_interval", "0:0:0", ""),
        ("halftime", "6", BY_SHARE),
        (
            "usage_weight_list",
            "cpu=1.000000,mem=0.000000,io=0.000000",
            BY_SHARE,
        ),
        ("compensation_factor", "5.000000", BY_SHARE),
        ("weight_user", "0.250000", BY_SHARE),
        ("weight_project", "0.250000", BY_SHARE),
        ("weight_department", "0.250000", BY_SHARE),
        ("weight_job", "0.250000", BY_SHARE),
        ("weight_tickets_functional", "0", BY_SHARE),
        ("weight_tickets_share", "0", BY_SHARE),
        ("share_override_tickets", "TRUE", BY_SHARE),
        ("share_functional_shares", "TRUE", BY_SHARE),
        ("max_functional_jobs_to_schedule", "200", BY_SHARE),
        ("report_pjob_tickets", "FALSE", ""),
        ("max_pending_tasks_per_job", "50", ""),
        ("halflife_decay_list", "none", BY_SHARE),
        ("policy_hierarchy", "OFS", BY_SHARE),
        ("weight_ticket", "0.000000", BY_SHARE),
        ("weight_waiting_time", "0.000000", BY_SHARE),
        ("weight_deadline", "0.000000", BY_SHARE),
        ("weight_urgency", "0.000000", BY_SHARE),
        ("weight_priority", "1.000000", BY_SHARE),
        ("max_reservation", "16", "reservation is always on"),
        (
            "default_duration",
            "INFINITY",
            "a job with no h_rt never backfills",
        ),
    ];
    Class {
        key: None,
        width: 34,
        fields: Vec::from(settings.map(|(name, default, instead)| c.inert(name, default, instead))),
        implied: |_, name| name == "global",
        missing: "configuration {} not defined",
        ..Class::named("sconf", c.kind, "scheduler configuration")
    }
}
