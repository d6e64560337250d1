//! DescribeCluster, v0 to v2: the cluster's id and its nodes.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};

use super::context::Context;
use super::operations;

const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

pub async fn handle(
    context: &Context,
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
    let node_id = BrokerId(context.settings.node_id.0);
    let node = DescribeClusterBroker::default()
        .with_broker_id(node_id)
        .with_host(context.advertised.host.clone().into())
        .with_port(context.advertised.port.into())
        .with_rack(context.settings.rack.clone().map(Into::into));
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(context.image().cluster_id().to_owned().into())
        .with_controller_id(node_id)
        .with_brokers(vec![node]);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = operations::ON_CLUSTER;
    }
    response
}
