# From the repository's root: docker build -f examples/replacement-attacker/Dockerfile -t js-attacker:1 .
FROM node:22-slim
COPY proto /app/proto
COPY examples/replacement-attacker /app/examples/replacement-attacker
WORKDIR /app/examples/replacement-attacker
RUN npm ci
USER 10001:10001
ENTRYPOINT ["node", "attacker.js"]
