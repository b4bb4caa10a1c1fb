//! Proof that quotas alone keep a request off every host, so that no free node is worth a look.

use super::{Account, Floor, Host, Need, Terms};
use crate::{Allocation, Site};

/// Each quota's account, and the most that may be in use of it for the request to fit.
#[derive(Debug, Default)]
pub(crate) struct Stoppage(Vec<(Account, i64)>);

impl Stoppage {
    /// `None` if some instance on the floor would take the request, were there room on its host.
    pub fn find(site: &Site, floor: &Floor, needs: &[Need]) -> Option<Self> {
        let mut stoppage = Self::default();
        floor
            .hosts()
            .all(|host| stoppage.extend_to(host, site, floor, needs))
            .then_some(stoppage)
    }

    /// Adds the quotas that keep the request off one more host. False if none does.
    pub fn extend_to(&mut self, host: &Host, site: &Site, floor: &Floor, needs: &[Need]) -> bool {
        let mut terms = Terms::default();
        let pairs = needs
            .iter()
            .flat_map(|need| host.instances.iter().map(move |instance| (need, instance)));
        for (need, instance) in pairs {
            if instance.disabled || terms.set(site, need, host, instance).is_err() {
                continue;
            }
            let slots = if need.allocation() == Allocation::OneHost {
                need.request.min_slots()
            } else {
                1
            };
            let quotas = terms
                .charges
                .iter()
                .filter(|charge| charge.account.is_shared_quota());
            let mut marks =
                quotas.map(|charge| (charge.account, charge.limit - charge.amount(slots, true)));
            let Some(mark) = marks.find(|(account, most)| floor.used(*account) > *most) else {
                return false;
            };
            if !self.0.contains(&mark) {
                self.0.push(mark);
            }
        }
        true
    }

    pub fn holds(&self, floor: &Floor) -> bool {
        self.0
            .iter()
            .all(|(account, most)| floor.used(*account) > *most)
    }

    pub fn accounts(&self) -> Vec<Account> {
        self.0.iter().map(|(account, _)| *account).collect()
    }
}
