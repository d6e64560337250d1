//! Outcomes side by side: as a table for the terminal, and as one self-contained HTML page.
//!
//! Labels, names, keys and warnings are users' text. They reach a terminal only through
//! `terminal::printable`, and a page only through maud's escaping. Only the plot that stands alone
//! has any: labels, made printable and then escaped by plotters.

mod axis;
mod charts;
mod files;
mod page;
mod rows;
mod terminal;
#[cfg(test)]
mod tests;

pub use files::{Arguments, ReportError, command};
pub use page::html;
pub use terminal::{printable, table};
