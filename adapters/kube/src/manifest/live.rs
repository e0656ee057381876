//! Reads a running cluster once. It only lists.

use std::path::Path;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tenon_model::Kind;

use super::kind::{KNOWN, Known, ManifestKind};
use super::{Document, Loader, Location, ManifestError};

const PAGE: u32 = 500;
const PATIENCE: Duration = Duration::from_secs(60);

impl Loader {
    /// Adds the cluster's objects. Read files afterwards, so that they replace the objects of the same name.
    pub async fn read_cluster(&mut self, kubeconfig: &Path) -> Result<(), ManifestError> {
        let name = kubeconfig.display().to_string().into();
        let unusable =
            |error: &dyn std::error::Error| ManifestError::at(&name, 0, format!("not a usable kubeconfig: {error}"));
        let file = Kubeconfig::read_from(kubeconfig).map_err(|error| unusable(&error))?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let config = config.map_err(|error| unusable(&error))?;
        let location = Location { file: config.cluster_url.to_string().into(), line: 0 };
        let client = Client::try_from(config).map_err(|error| unusable(&error))?;
        self.context.live = true;
        for known in KNOWN.iter().filter(|known| changes_a_plan(known.kind)) {
            let Err(error) = self.list(&client, known, &location).await else { continue };
            let refusal = ManifestError::at(&location.file, 0, format!("cannot list {}: {error}", known.plural));
            let status = if let ListError::Api(kube::Error::Api(status)) = &error { status.code } else { 0 };
            match (status, known.kind) {
                (404, _) if known.group.contains('.') => {}
                // The controller's own role does not cover the kinds that only give defaults to files.
                (403, ManifestKind::LimitRange | ManifestKind::RuntimeClass | ManifestKind::PriorityClass) => {
                    self.warnings.push(refusal.to_string());
                }
                _ => return Err(refusal),
            }
        }
        Ok(())
    }

    async fn list(&mut self, client: &Client, known: &Known, location: &Location) -> Result<(), ListError> {
        let resource = ApiResource {
            group: known.group.into(),
            version: known.version.into(),
            api_version: known.api_version(),
            kind: known.name.clone(),
            plural: known.plural.into(),
        };
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let mut parameters = ListParams::default().limit(PAGE);
        loop {
            let page = tokio::time::timeout(PATIENCE, api.list(&parameters)).await??;
            for item in page.items {
                let mut value = serde_json::to_value(item)?;
                value["kind"] = known.name.as_str().into();
                self.add_live(known.kind, Document::new(value, location));
            }
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}

/// The pods of a live Job exist already.
fn changes_a_plan(kind: ManifestKind) -> bool {
    use ManifestKind::{CronJob, Job, Model, Scenario};
    !matches!(kind, Job | CronJob | Scenario | Model(Kind::VolumeAttachment))
}

#[derive(Debug, thiserror::Error)]
enum ListError {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("no answer in {} s", PATIENCE.as_secs())]
    Late(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}
