//! Who is at the other end of a connection, and what it may do.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use corelog_coordination::metadata::Refusal;
use corelog_coordination::metadata::security::{Operations, Subject};
use corelog_wire::acl::Operation::{self, *};
use corelog_wire::acl::{CLUSTER_NAME, ResourceType};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;

use super::{Authorizer, Gate, Throttle, audit};
use crate::api::context::Context;
use crate::server::routes::{Route, Routes};

pub struct Client {
    pub gate: Arc<Gate>,
    pub peer: SocketAddr,
    /// Without `User:`.
    pub user: String,
    pub throttle: Throttle,
    /// `None` for a super user, and on a node with no authorizer.
    bound: Option<(Rc<Authorizer>, Subject)>,
}

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    Cluster,
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    fn parts(self) -> (ResourceType, &'a str) {
        match self {
            Resource::Topic(name) => (ResourceType::Topic, name),
            Resource::Group(name) => (ResourceType::Group, name),
            Resource::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
            Resource::TransactionalId(name) => (ResourceType::TransactionalId, name),
        }
    }

    fn denial(self) -> ResponseError {
        match self {
            Resource::Topic(_) => ResponseError::TopicAuthorizationFailed,
            Resource::Group(_) => ResponseError::GroupAuthorizationFailed,
            Resource::Cluster => ResponseError::ClusterAuthorizationFailed,
            Resource::TransactionalId(_) => ResponseError::TransactionalIdAuthorizationFailed,
        }
    }

    /// Those that Kafka lists for it.
    fn operations(self) -> Operations {
        Operations::of(match self {
            Resource::Topic(_) => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Resource::Group(_) => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Resource::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Resource::TransactionalId(_) => &[Write, Describe],
        })
    }
}

impl Client {
    pub fn new(context: &Context, gate: Arc<Gate>, peer: SocketAddr, user: String) -> Client {
        let access = &context.settings.access;
        let bound =
            access.unlisted.filter(|_| !access.super_users.contains(&user)).map(|unlisted| {
                let (principal, host) = (format!("User:{user}"), peer.ip().to_canonical());
                (context.authorizer.clone(), Subject { principal, host, unlisted })
            });
        Client { gate, peer, user, throttle: Throttle::default(), bound }
    }

    /// `None` if no ACL binds it.
    pub fn subject(&self) -> Option<&Subject> {
        self.bound.as_ref().map(|(_, subject)| subject)
    }

    /// For choosing what to list, or between two rights. A no is not a denial, and is not audited.
    pub fn may(&self, operation: Operation, resource: Resource) -> bool {
        self.allowed(resource).has(operation)
    }

    pub fn may_write_any_topic(&self) -> bool {
        self.bound
            .as_ref()
            .is_none_or(|(authorizer, subject)| authorizer.may_write_any_topic(subject))
    }

    /// For what the client has asked to do. A denial is audited.
    pub fn check(&self, operation: Operation, resource: Resource) -> Result<(), ResponseError> {
        if self.may(operation, resource) {
            return Ok(());
        }
        let (kind, name) = resource.parts();
        audit::denied(self, operation, kind, name);
        Err(resource.denial())
    }

    /// As [`Self::check`], for an answer that has a message.
    pub fn require(&self, operation: Operation, resource: Resource) -> Result<(), Refusal> {
        self.check(operation, resource).map_err(|error| {
            let kind = resource.parts().0;
            Refusal::new(error, format!("This needs the right {operation} on the {kind}."))
        })
    }

    /// Takes out, and returns, the topics on which it lacks the right.
    pub fn take_denied<T>(
        &self,
        operation: Operation,
        topics: &mut Vec<T>,
        name: impl Fn(&T) -> &TopicName,
    ) -> Vec<T> {
        topics
            .extract_if(.., |topic| self.check(operation, Resource::Topic(name(topic))).is_err())
            .collect()
    }

    /// For what a right on the cluster allows on every topic.
    pub fn require_here_or_on_cluster(
        &self,
        operation: Operation,
        topic: &str,
    ) -> Result<(), Refusal> {
        match self.may(operation, Resource::Cluster) {
            true => Ok(()),
            false => self.require(operation, Resource::Topic(topic)),
        }
    }

    /// All that it may do with the cluster, if it may describe that.
    pub fn cluster_operations(&self) -> i32 {
        if self.may(Describe, Resource::Cluster) { self.operations(Resource::Cluster) } else { 0 }
    }

    /// The right comes first, so the error does not tell whether the topic exists.
    pub fn route<'a>(
        &self,
        operation: Operation,
        routes: &'a Routes,
        name: &str,
    ) -> Result<&'a Route, ResponseError> {
        self.check(operation, Resource::Topic(name))?;
        routes.by_name(name)
    }

    pub fn route_by_id<'a>(
        &self,
        operation: Operation,
        routes: &'a Routes,
        id: uuid::Uuid,
    ) -> Result<&'a Route, ResponseError> {
        let route = routes.by_id(id)?;
        self.check(operation, Resource::Topic(&route.topic.name)).map(|()| route)
    }

    /// All that it may do, as the bits of Kafka's answers.
    pub fn operations(&self, resource: Resource) -> i32 {
        self.allowed(resource).0 & resource.operations().0
    }

    fn allowed(&self, resource: Resource) -> Operations {
        let Some((authorizer, subject)) = &self.bound else { return Operations::ALL };
        let (kind, name) = resource.parts();
        authorizer.allowed(subject, kind, name)
    }
}
