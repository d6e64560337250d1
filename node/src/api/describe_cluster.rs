//! DescribeCluster, v0 to v2: the cluster's id and its nodes.

use corelog_wire::NodeId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::brokers;
use super::context::Context;
use crate::security::Client;

const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

pub async fn handle(
    (context, client): (&Context, &Client),
    _version: i16,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKER_ENDPOINTS {
        let error = match request.endpoint_type {
            CONTROLLER_ENDPOINTS => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        return DescribeClusterResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some("This listener describes only broker endpoints.".into()));
    }
    let image = context.image();
    let shown = brokers::all(&image, &client.gate.name)
        .filter(|broker| request.include_fenced_brokers || !broker.is_fenced);
    let rows = shown.map(|broker| {
        // Whoever asks for all wants to know which can be counted on, and one that stops cannot.
        let is_fenced = request.include_fenced_brokers && !image.is_active(NodeId(broker.id.0));
        DescribeClusterBroker::default()
            .with_broker_id(broker.id)
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
            .with_is_fenced(is_fenced)
    });
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(image.cluster_id().to_owned().into())
        .with_controller_id(brokers::controller(context, &image))
        .with_brokers(rows.collect());
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = client.cluster_operations();
    }
    response
}
