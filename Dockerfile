# Any image with Node 20.19 or later, npm and a shell will do.
ARG BASE_IMAGE=docker.io/library/node:24-slim

# The bundle is the same for every architecture, so building for another needs no emulator.
FROM --platform=$BUILDPLATFORM ${BASE_IMAGE} AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts/build.js scripts/
COPY src src
RUN node scripts/build.js /out/lib/poolsync && mkdir /out/bin && ln -s ../lib/poolsync/poolsync.js /out/bin/poolsync

FROM ${BASE_IMAGE}
COPY --from=build /out /usr/local
LABEL org.opencontainers.image.title=poolsync org.opencontainers.image.licenses=Apache-2.0
# A number, so that the kubelet can check runAsNonRoot. Any other user will do: poolsync writes no file.
USER 65534:65534
EXPOSE 9150
ENTRYPOINT ["poolsync"]
CMD ["run"]
