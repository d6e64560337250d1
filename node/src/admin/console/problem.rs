//! Why a page cannot be shown, in words for its visitor.

use axum::http::StatusCode;
use corelog_client::ErrorKind;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    BadInput(String),
    #[error("The name or the password is wrong.")]
    WrongPassword,
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NotFound(String),
    #[error("The console is busy. Try again in a moment.")]
    Busy,
    #[error("The cluster did not answer in time. Try again in a moment.")]
    Late,
    #[error("{0}")]
    Unavailable(String),
}

impl Problem {
    pub fn status(&self) -> StatusCode {
        match self {
            Problem::BadInput(_) => StatusCode::BAD_REQUEST,
            Problem::WrongPassword | Problem::Denied(_) => StatusCode::FORBIDDEN,
            Problem::NotFound(_) => StatusCode::NOT_FOUND,
            Problem::Busy | Problem::Late | Problem::Unavailable(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }

    pub fn heading(&self) -> &'static str {
        match self {
            Problem::BadInput(_) => "Not understood",
            Problem::WrongPassword | Problem::Denied(_) => "Not allowed",
            Problem::NotFound(_) => "Not found",
            Problem::Busy | Problem::Late | Problem::Unavailable(_) => "Not available",
        }
    }
}

impl From<corelog_client::Error> for Problem {
    fn from(error: corelog_client::Error) -> Problem {
        match error.kind() {
            ErrorKind::Denied => Problem::Denied(format!("The ACLs do not allow it: {error}")),
            ErrorKind::NotFound => Problem::NotFound(error.to_string()),
            ErrorKind::InvalidInput => Problem::BadInput(error.to_string()),
            _ => Problem::Unavailable(format!("The cluster could not answer: {error}")),
        }
    }
}
