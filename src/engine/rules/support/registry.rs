//! Turns the list of rules into the code that calls them. No call has a wildcard, so no rule can be left out.

/// Defines `Rules`, which holds each rule's state, and `Detail`, which holds any rule's detail. Each entry gives the
/// name under which the detail is stored, the rule's module and the rule's type.
macro_rules! rules {
    ($($stored:literal $module:ident: $rule:ident,)+) => {
        #[derive(Default)]
        pub struct Rules {
            $($module: $module::$rule,)+
        }

        $crate::engine::undo::tables!(Rules { parts { $($module),+ } });

        #[derive(Clone, PartialEq)]
        pub enum Detail {
            $($rule(<$module::$rule as Rule>::Detail),)+
        }

        $crate::stored::choice!(Detail as FindingDetailForm { $($stored $rule(detail: <$module::$rule as Rule>::Detail)),+ });

        $(impl From<$module::Detail> for Detail {
            fn from(detail: $module::Detail) -> Self {
                Self::$rule(detail)
            }
        })+

        impl Explain for Detail {
            fn explain(&self, words: &mut Words<'_>) -> String {
                match self {
                    $(Self::$rule(detail) => detail.explain(words),)+
                }
            }

            fn reason(&self) -> Option<$crate::model::Reason> {
                match self {
                    $(Self::$rule(detail) => detail.reason(),)+
                }
            }

            fn severity(&self) -> $crate::model::Severity {
                match self {
                    $(Self::$rule(detail) => detail.severity(),)+
                }
            }

            fn rivals(&self) -> Option<(&[$crate::engine::cluster::quota::Rival], $crate::model::Cause)> {
                match self {
                    $(Self::$rule(detail) => detail.rivals(),)+
                }
            }

            fn preemptors(&self) -> &[$crate::engine::cluster::quota::Rival] {
                match self {
                    $(Self::$rule(detail) => detail.preemptors(),)+
                }
            }

            fn known_bugs(&self, words: &Words<'_>) -> Vec<&'static KnownBug> {
                match self {
                    $(Self::$rule(detail) => detail.known_bugs(words),)+
                }
            }
        }

        const _: () = {
            use $crate::{
                engine::cluster::{Act, Transition},
                model::{Cause, FindingKind, Outcome, Time},
            };

            fn finds<R: Rule>(kind: FindingKind, cause: Cause) -> bool {
                R::CAUSES.iter().any(|info| (info.kind, info.cause) == (kind, cause))
            }

            impl Rules {
                pub fn causes() -> impl Iterator<Item = &'static CauseInfo> {
                    [$($module::$rule::CAUSES),+].into_iter().flatten()
                }

                pub fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
                    $(self.$module.observe(cx, act, transition, findings);)+
                }

                pub fn review(&mut self, cx: Context<'_>, findings: &mut dyn Reporter) {
                    $(self.$module.review(cx, findings);)+
                }

                pub fn expire(&mut self, now: Time) {
                    $(self.$module.expire(now);)+
                }

                pub fn claims(&mut self, job: &JobView<'_>) -> Vec<Claim> {
                    let mut claims = vec![];
                    $(
                        self.$module.follow(job);
                        claims.extend(self.$module.claim(job));
                    )+
                    claims
                }

                pub fn describe(&self, job: &JobView<'_>, kind: FindingKind, cause: Cause) -> Option<Description<Detail>> {
                    $(if finds::<$module::$rule>(kind, cause) {
                        return Some(self.$module.describe(job, cause)?.map(Detail::$rule));
                    })+
                    None
                }

                pub fn outcome(&self, job: &JobView<'_>, kind: FindingKind, cause: Cause) -> Option<Outcome> {
                    $(if finds::<$module::$rule>(kind, cause) {
                        return Some(self.$module.outcome(job));
                    })+
                    None
                }
            }
        };
    };
}
pub(in crate::engine::rules) use rules;
