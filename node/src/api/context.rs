//! What one shard's handlers know about the node. Its image only moves forward.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use corelog_coordination::metadata::Image;

use crate::control::{Control, Lease};
use crate::metrics::Tally;
use crate::security::Authorizer;
use crate::settings::Settings;

pub struct Context {
    pub settings: Arc<Settings>,
    pub control: Control,
    pub lease: Lease,
    pub authorizer: Rc<Authorizer>,
    pub tally: RefCell<Tally>,
    image: RefCell<Arc<Image>>,
    coming: RefCell<Option<Arc<Image>>>,
}

impl Context {
    pub fn new(settings: Arc<Settings>, control: Control, image: Arc<Image>) -> Context {
        let lease = control.lease();
        let authorizer = Rc::new(Authorizer::new(image.security().acls.clone()));
        Context {
            settings,
            control,
            lease,
            authorizer,
            tally: RefCell::default(),
            image: RefCell::new(image),
            coming: RefCell::default(),
        }
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    pub fn set_image(&self, image: Arc<Image>) {
        self.authorizer.follow(&image.security().acls);
        self.image.replace(image);
        self.coming.take();
    }

    /// Owners act on an image before it is set. A client that they turn away by it is to be sent to
    /// the leader that it names.
    pub fn announce(&self, image: Arc<Image>) {
        self.coming.replace(Some(image));
    }

    pub fn newest_image(&self) -> Arc<Image> {
        self.coming.borrow().clone().unwrap_or_else(|| self.image())
    }
}
