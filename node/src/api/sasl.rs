//! SaslHandshake and SaslAuthenticate, where no login is due. The connection itself runs logins.

use kafka_protocol::ResponseError::IllegalSaslState;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

pub async fn handshake(_: (), _version: i16, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(IllegalSaslState.code())
}

pub async fn authenticate(
    _: (),
    _version: i16,
    _: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default()
        .with_error_code(IllegalSaslState.code())
        .with_error_message(Some("No login is under way on this connection.".into()))
}
