//! Variables in a header's value, so that a file can point to a secret without holding it.

use crate::{ConfigError, Environment};

/// The names in each `${NAME}` of `text`.
pub(crate) fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// A header's value, with each `${NAME}` replaced.
pub(crate) fn expand_header(
    header: &str,
    value: &str,
    environment: &Environment,
) -> Result<String, ConfigError> {
    variables_in(value).try_fold(value.to_owned(), |text, name| match environment.filled(name) {
        Some(content) => Ok(text.replace(&format!("${{{name}}}"), &content)),
        None => Err(ConfigError::Invalid(format!("the header {header} needs {name}: set it"))),
    })
}
