# From the repository's root: docker build -f deploy/Dockerfile -t fanline .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --features cassandra --path . --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /data
COPY --from=build /out/bin/fanline /usr/local/bin/fanline
USER 65532:65532
ENV FANLINE_HTTP_LISTEN=0.0.0.0:7410 FANLINE_STORE_DATA=/data
# The database and the token secret, unless store.url is set.
VOLUME /data
EXPOSE 7410
HEALTHCHECK --interval=5s --timeout=3s CMD ["curl", "-fsS", "http://127.0.0.1:7410/readyz"]
ENTRYPOINT ["fanline"]
CMD ["serve"]
