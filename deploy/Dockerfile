# From the repository's root:
#   docker buildx build -f deploy/Dockerfile --platform linux/amd64,linux/arm64 -t REPOSITORY:TAG --push .
# Each platform is compiled natively, so a foreign one needs a builder of that kind, or emulation and patience.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Shown in the logs and in karpenter_build_info.
ARG TENON_COMMIT=unknown
RUN cargo build --release --locked --bin tenon

# `deploy/release --binary` builds this stage alone, with a folder in place of the one above.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/tenon /usr/local/bin/
COPY LICENSE /usr/share/doc/tenon/
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["tenon"]
CMD ["--help"]
