//! What one shard's handlers know about the node. Its image only moves forward.

use std::cell::RefCell;
use std::sync::Arc;

use corelog_coordination::metadata::Image;

use crate::control::Control;
use crate::settings::{Address, Settings};

pub struct Context {
    pub settings: Arc<Settings>,
    pub control: Control,
    pub advertised: Address,
    image: RefCell<Arc<Image>>,
}

impl Context {
    pub fn new(
        settings: Arc<Settings>,
        control: Control,
        advertised: Address,
        image: Arc<Image>,
    ) -> Context {
        Context { settings, control, advertised, image: RefCell::new(image) }
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    pub fn set_image(&self, image: Arc<Image>) {
        self.image.replace(image);
    }
}
