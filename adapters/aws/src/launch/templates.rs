//! The launch templates that exist in EC2. A region holds only 5,000, so idle ones are deleted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws_sdk_ec2::types::ResourceType;
use tenon_model::keys;
use tokio::sync::OnceCell;

use super::Template;
use crate::api::{Action, Api, AwsError, filter};
use crate::{lock, tags};

/// Longer than a launch can wait for its turn.
const IDLE: Duration = Duration::from_secs(15 * 60);

struct Entry {
    created: Arc<OnceCell<()>>,
    used: Instant,
}

impl Default for Entry {
    fn default() -> Self {
        Self { created: Arc::default(), used: Instant::now() }
    }
}

#[derive(Default)]
pub(crate) struct Templates(Mutex<BTreeMap<String, Entry>>);

impl Templates {
    /// Launches that need the same template share one call.
    pub async fn ensure(&self, api: &Api, template: &Template) -> Result<(), AwsError> {
        let created = {
            let mut entries = lock(&self.0);
            let entry = entries.entry(template.name.clone()).or_default();
            entry.used = Instant::now();
            entry.created.clone()
        };
        let create = || async {
            let request = api.ec2.create_launch_template().launch_template_name(&template.name);
            let request = request
                .launch_template_data(template.data.clone())
                .tag_specifications(tags::on(ResourceType::LaunchTemplate, &template.tags));
            match api.call(Action::CreateLaunchTemplate, || request.clone().send()).await {
                Err(error) if error.code != "InvalidLaunchTemplateName.AlreadyExistsException" => Err(error),
                _ => Ok(()),
            }
        };
        created.get_or_try_init(create).await.map(drop)
    }

    /// EC2 does not know it, so the next launch creates it again.
    pub fn doubt(&self, name: &str) {
        lock(&self.0).insert(name.to_owned(), Entry::default());
    }

    /// Takes over the templates that an earlier leader left, so that they expire too.
    pub async fn adopt(&self, api: &Api, cluster: &str) -> Result<(), AwsError> {
        for name in list(api, cluster, None).await? {
            lock(&self.0).entry(name).or_default();
        }
        Ok(())
    }

    pub async fn delete_idle(&self, api: &Api) -> Result<(), AwsError> {
        self.delete_unused_for(api, IDLE).await
    }

    pub async fn delete_unused_for(&self, api: &Api, idle: Duration) -> Result<(), AwsError> {
        let names: Vec<_> =
            lock(&self.0).extract_if(.., |_, it| it.used.elapsed() >= idle).map(|(name, _)| name).collect();
        self.delete(api, names).await
    }

    pub async fn delete_those_of(&self, api: &Api, cluster: &str, class: &str) -> Result<(), AwsError> {
        let names = list(api, cluster, Some(class)).await?;
        lock(&self.0).retain(|name, _| !names.contains(name));
        self.delete(api, names).await
    }

    async fn delete(&self, api: &Api, names: Vec<String>) -> Result<(), AwsError> {
        let mut result = Ok(());
        for name in names {
            let request = api.ec2.delete_launch_template().launch_template_name(&name);
            if let Err(error) = api.call(Action::DeleteLaunchTemplate, || request.clone().send()).await
                && !error.code.contains("NotFound")
            {
                self.doubt(&name);
                result = Err(error);
            }
        }
        result
    }
}

async fn list(api: &Api, cluster: &str, class: Option<&str>) -> Result<Vec<String>, AwsError> {
    let request = api.ec2.describe_launch_templates().max_results(200);
    let request = request.filters(filter(&format!("tag:{}", tags::CLUSTER_NAME), [cluster]));
    let send = |token| request.clone().set_next_token(token).send();
    let listed =
        api.pages(Action::DescribeLaunchTemplates, send, |page| (page.launch_templates, page.next_token)).await?;
    let of_class = |tags: &[_]| class.is_none_or(|class| tags::value(tags, keys::NODE_CLASS) == Some(class));
    let own = listed.into_iter().filter(|it| tags::is_owned(it.tags(), cluster) && of_class(it.tags()));
    Ok(own.filter_map(|it| it.launch_template_name).filter(|name| name.starts_with(Template::PREFIX)).collect())
}
