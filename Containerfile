# An image of a corelog node. docs/install.md says how to run it.
#
# The node needs io_uring_setup, io_uring_enter and io_uring_register, which the default seccomp
# profiles of Docker and Podman refuse, and 1 MiB of locked memory for each shard.

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package corelog --package corelog-bench

FROM debian:bookworm-slim
# The authorities are for fetching an OAuth issuer's keys, and for the command line's TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 9092 corelog \
    && useradd --uid 9092 --gid corelog --home-dir /var/lib/corelog --shell /usr/sbin/nologin corelog \
    && install -d --owner=corelog --group=corelog --mode=700 /var/lib/corelog
COPY --from=build /source/target/release/corelog /source/target/release/corelog-bench /usr/bin/
COPY scripts/packaging/container.properties /etc/corelog/server.properties
# Whatever the umask of the checkout was.
RUN chmod 644 /etc/corelog/server.properties

# By number, so that Kubernetes can tell that it is not root.
USER 9092:9092
VOLUME /var/lib/corelog
EXPOSE 9092 9644
ENTRYPOINT ["corelog", "serve", "--config", "/etc/corelog/server.properties"]
