# Ports are open to this computer only. To let a scanner in, set KOSTAL_BIND to the address that faces it.
name: kostal
services:
  kostal:
    build: {context: .., dockerfile: docker/standalone.Dockerfile, target: cpu}
    ports: ["${KOSTAL_BIND:-127.0.0.1}:9002:9002"]
    restart: unless-stopped
    stop_grace_period: 15s

  kostal-cuda:
    profiles: [cuda]
    build: {context: .., dockerfile: docker/standalone.Dockerfile, target: cuda}
    ports: ["${KOSTAL_BIND:-127.0.0.1}:9003:9002"]
    restart: unless-stopped
    stop_grace_period: 15s
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  gadgetron:
    profiles: [gadgetron]
    build: {context: .., dockerfile: docker/gadgetron.Dockerfile}
    ports: ["${KOSTAL_BIND:-127.0.0.1}:9004:9002"]
    restart: unless-stopped
