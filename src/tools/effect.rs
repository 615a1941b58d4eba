//! `salaam_effect`: one conditional write through the service's effect connector.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Outcome, Tool, probe};
use crate::operation::connector::{self, Written};
use crate::operation::withdrawn;
use crate::protocol::{Action, Code, Connector, Error, Result, ToolOutput};
use crate::session::Scope;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    /// The name of the target in the connector.
    target: String,
}

impl Tool for Effect {
    const NAME: &str = "salaam_effect";
    const DESCRIPTION: &str = "Apply the external effect for a target, once the user approves. It cannot be undone.";
    const PARALLEL: bool = true;

    fn is_offered(scope: &Scope) -> bool {
        scope.options.effect_socket.is_some()
    }

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let connector = call.options.connector().ok_or_else(|| {
            Error::new(
                Code::Denied,
                "The effect is declined: this service has no connector",
                "The user can start the service with --effect-socket PATH.",
            )
        })?;
        let target = probe::checked(self.target)?;
        let version = version(call, &connector, &target).await?;
        let (operation, _) = call
            .authorize(
                Action::Effect { target: target.clone(), version: version.clone(), connector: connector.clone() },
                None,
            )
            .await?;

        let moved = || {
            Error::new(
                Code::RevisionConflict,
                format!("{target} changed after it was reviewed"),
                "Nothing was written. Ask again if the effect is still wanted.",
            )
        };
        let rechecked = self::version(call, &connector, &target)
            .await
            .and_then(|now| if now == version { Ok(()) } else { Err(moved()) });
        if let Err(error) = rechecked {
            return call.settle(operation.id, Outcome::Failed(error.into()), None).await;
        }

        call.dispatch(&operation).await?;
        crate::fault::point("operation before");
        let written = tokio::select! {
            biased;
            () = call.stopped() => Written::Unknown("the attempt was stopped before it answered".into()),
            written = connector::write(&connector, &operation, &target, &version) => written,
        };
        let (outcome, receipt) = match written {
            Written::Receipt(receipt) => (
                Outcome::Succeeded(ToolOutput::new(format!("The effect on {target} succeeded."), "receipt verified")),
                Some(receipt),
            ),
            Written::Refused => (Outcome::Failed(moved().into()), None),
            Written::Unknown(why) => {
                let text = format!(
                    "The effect on {target} went to the connector, and its outcome is unknown: {why}. Do not repeat it."
                );
                (Outcome::Unknown(ToolOutput { is_error: true, ..ToolOutput::new(text, "outcome unknown") }), None)
            }
        };
        call.settle(operation.id, outcome, receipt).await
    }
}

async fn version(call: &Call, connector: &Connector, target: &str) -> Result<String> {
    tokio::select! {
        version = connector::version(connector, target) => version,
        () = call.stopped() => Err(withdrawn()),
    }
}
