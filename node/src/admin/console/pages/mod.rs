//! The pages. Each asks the cluster with its visitor's client, and changes nothing there.

pub mod groups;
mod health;
pub mod overview;
pub mod records;
pub mod topics;

use axum::http::StatusCode;
use axum::response::Response;
use maud::html;

use super::html::Frame;
use super::html::data::text;
use super::problem::Problem;

/// The form, with what was wrong with the last one.
pub fn login(problem: Option<&Problem>) -> Response {
    let body = html! {
        form.card.login method="post" {
            h1 { "Log in" }
            p.quiet { "With the name and password of a user of this cluster." }
            @if let Some(problem) = problem {
                p.alert role="alert" { (text(&problem.to_string())) }
            }
            label { "Name" input name="user" autocomplete="username" required autofocus; }
            label {
                "Password"
                input type="password" name="password" autocomplete="current-password" required;
            }
            button.primary { "Log in" }
        }
    };
    Frame::default().page(problem.map_or(StatusCode::OK, Problem::status), &body)
}
