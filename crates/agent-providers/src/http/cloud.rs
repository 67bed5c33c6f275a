//! The clouds that resell models. Each account has an address of its own, and tokens that expire.

use serde::{Deserialize, Serialize};
use url::Url;

use super::Api;

/// A cloud that serves models in one of the three dialects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cloud {
    /// Azure OpenAI.
    Azure,
    /// Amazon Bedrock.
    Bedrock,
    /// Google Vertex AI.
    Vertex,
}

impl Cloud {
    /// The base URL that follows from the cloud's usual variables, which `read` looks up.
    pub(super) fn base_url(
        self,
        api: Api,
        read: impl Fn(&str) -> Option<String>,
    ) -> Option<String> {
        // A region becomes part of the host, and must not be able to name another.
        let is_name = |it: &String| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let first = |names: [&str; 2]| names.into_iter().find_map(&read);
        match self {
            Self::Azure => None,
            Self::Bedrock => {
                let region = first(["AWS_REGION", "AWS_DEFAULT_REGION"]).filter(is_name)?;
                Some(format!("https://bedrock-mantle.{region}.api.aws/anthropic"))
            }
            Self::Vertex => {
                let project = first(["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"])?;
                let place = first(["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]);
                let place = Some(place.unwrap_or_else(|| "global".into())).filter(is_name)?;
                let host = match place.as_str() {
                    "global" => "aiplatform.googleapis.com".into(),
                    "us" | "eu" => format!("aiplatform.{place}.rep.googleapis.com"),
                    region => format!("{region}-aiplatform.googleapis.com"),
                };
                let rest = if api == Api::Anthropic { "" } else { "/endpoints/openapi" };
                Some(format!("https://{host}/v1/projects/{project}/locations/{place}{rest}"))
            }
        }
    }

    /// What to do when there is no address.
    pub(super) fn address_advice(self) -> &'static str {
        match self {
            Self::Azure => "set AZURE_OPENAI_ENDPOINT, as in https://NAME.openai.azure.com",
            Self::Bedrock => "set AWS_REGION, as in us-east-1",
            Self::Vertex => {
                "set GOOGLE_CLOUD_PROJECT, and GOOGLE_CLOUD_LOCATION to a region or global"
            }
        }
    }

    /// The cloud's own command that prints a token, unless `base` is some other host, which must
    /// not be handed the user's identity.
    pub(super) fn token_command(self, base: &Url) -> Option<&'static str> {
        let (domain, command) = match self {
            Self::Azure => (
                ".azure.com",
                "az account get-access-token --resource https://cognitiveservices.azure.com \
                 --query accessToken --output tsv",
            ),
            Self::Vertex => (".googleapis.com", "gcloud auth print-access-token"),
            Self::Bedrock => return None,
        };
        (base.scheme() == "https" && base.domain()?.ends_with(domain)).then_some(command)
    }
}
