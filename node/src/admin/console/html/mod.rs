//! What the pages share. All markup is made by maud, which escapes every value.

pub mod data;
pub mod list;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use corelog_wire::NodeId;
use maud::{DOCTYPE, Markup, Render, html};

use self::data::text;
use super::link::{Link, Page};
use super::problem::Problem;

/// What is around a page. The default is for a visitor who has not been let in.
#[derive(Default)]
pub struct Frame<'a> {
    pub place: Option<(NodeId, Page)>,
    pub user: Option<&'a str>,
}

impl Frame<'_> {
    pub fn page(&self, status: StatusCode, body: &Markup) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title {
                        @if let Some((node, page)) = self.place {
                            (section_of(page).1) " · node " (node.0) " · "
                        }
                        "corelog"
                    }
                    link rel="icon" href="icon.svg";
                    link rel="stylesheet" href="style.css";
                }
                body { (self.bar()) main { (body) } }
            }
        };
        (status, Html(page.into_string())).into_response()
    }

    pub fn problem(&self, problem: &Problem) -> Response {
        let body = html! {
            section.card.notice {
                h1 { (problem.heading()) }
                p role="alert" { (text(&problem.to_string())) }
            }
        };
        self.page(problem.status(), &body)
    }

    fn bar(&self) -> Markup {
        html! {
            header {
                a.brand href="./" { img src="icon.svg" alt=""; "corelog" }
                @if let Some((node, page)) = self.place {
                    nav aria-label="Sections" {
                        @for section in [Page::Overview, Page::Topics, Page::Groups] {
                            @let is_current = section == section_of(page).0;
                            (tab(section_of(section).1, &Link::to(section), is_current))
                        }
                    }
                    span.quiet { "node " (node.0) }
                }
                @if let Some(user) = self.user {
                    form method="post" action=(Link::to(Page::Logout)) {
                        span.user { (text(user)) }
                        button { "Log out" }
                    }
                }
            }
        }
    }
}

fn section_of(page: Page) -> (Page, &'static str) {
    match page {
        Page::Overview | Page::Pulse | Page::Logout => (Page::Overview, "Overview"),
        Page::Topics | Page::Topic | Page::Settings | Page::Records => (Page::Topics, "Topics"),
        Page::Groups | Page::Group => (Page::Groups, "Groups"),
    }
}

pub fn tab(label: &str, link: &Link, is_current: bool) -> Markup {
    html! { a href=(link) aria-current=[is_current.then_some("page")] { (label) } }
}

/// One figure, or a word, under its label.
pub fn tile(label: &str, value: impl Render) -> Markup {
    html! { div.tile { dt { (label) } dd { (value) } } }
}

pub fn or_dash(value: Option<impl Render>) -> Markup {
    match value {
        Some(value) => value.render(),
        None => html! { span.quiet { "–" } },
    }
}
