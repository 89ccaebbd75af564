# From the repository's root: docker build -f deploy/Dockerfile -t kueuewatch:0.1.0 .

FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked \
    && install -D target/release/kueuewatch /out/usr/local/bin/kueuewatch
RUN install -D -m 644 LICENSE /out/usr/share/doc/kueuewatch/LICENSE \
    && mkdir /state

# This image has all that the program needs: glibc, OpenSSL, zlib and the public CAs.
FROM gcr.io/distroless/cc-debian13:nonroot AS runtime
COPY --from=build /out/ /
# A new Docker volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /state /var/lib/kueuewatch
USER 65532:65532
EXPOSE 9797
ENTRYPOINT ["/usr/local/bin/kueuewatch"]
CMD ["--help"]

# For docker-compose.yml, whose health checks have to run inside the container.
FROM runtime AS compose
COPY --from=busybox:1.37.0-musl /bin/busybox /usr/local/bin/wget

FROM runtime
