# PostgreSQL, a coordinator, and agents at four SIMULATED hospitals, which run one study: `docker compose up`.
# docs/operator.md says how to open the dashboard, and how to run the coordinator alone.
name: sitefit

x-confined: &confined
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-coordinator-image: &coordinator-image
  <<: *confined
  build: {context: ., target: coordinator}

x-agent: &agent
  <<: *confined
  build:
    context: .
    target: agent
    args: {TORCH_INDEX: "${TORCH_INDEX:-}"}
  command:
    - sh
    - -ec
    - |
      test -e /var/lib/sitefit/state.sqlite ||
        sitefit agent join "$$(cat /data/$$SITE/invitation)" --home /var/lib/sitefit \
          --data /data/$$SITE/dataset.toml --standing-approval
      exec sitefit agent run --home /var/lib/sitefit
  healthcheck:
    test: [CMD, sitefit, agent, doctor, --connection, --home, /var/lib/sitefit]
    interval: 30s
    timeout: 20s
    start_period: 2m
  depends_on:
    extracts: {condition: service_completed_successfully}
  restart: unless-stopped

services:
  password:
    <<: *coordinator-image
    command: [python, /opt/sitefit/demo_steps.py, password, /var/lib/sitefit-secrets]
    volumes: ["secrets:/var/lib/sitefit-secrets"]
    network_mode: none

  postgres:
    <<: *confined
    image: postgres:17-bookworm
    user: postgres
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: sitefit
      POSTGRES_PASSWORD_FILE: /var/lib/sitefit-secrets/password
    volumes: ["database:/var/lib/postgresql/data", "secrets:/var/lib/sitefit-secrets:ro"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sitefit]
      interval: 5s
      start_period: 1m
    depends_on:
      password: {condition: service_completed_successfully}
    restart: unless-stopped

  coordinator:
    <<: *coordinator-image
    command: [sitefit, coordinator, serve, --home, /var/lib/sitefit, --host, 0.0.0.0, --port, "8470"]
    environment:
      SITEFIT_PUBLIC_URL: ${SITEFIT_PUBLIC_URL:-https://coordinator:8470}
      SITEFIT_DATABASE: postgresql://sitefit@postgres:5432/sitefit
      PGPASSFILE: /var/lib/sitefit-secrets/pgpass
    volumes: ["coordinator:/var/lib/sitefit", "secrets:/var/lib/sitefit-secrets:ro"]
    networks: [default, database]
    ports: ["${SITEFIT_PUBLISH:-127.0.0.1:8470}:8470"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import http.client, ssl
          trusted = ssl.create_default_context(cafile="/var/lib/sitefit/authority.pem")
          call = http.client.HTTPSConnection("localhost", 8470, context=trusted)
          call.request("GET", "/readyz")
          raise SystemExit(call.getresponse().status != 200)
      interval: 10s
      timeout: 10s
      start_period: 1m
    depends_on:
      postgres: {condition: service_healthy}
    stop_grace_period: 15s
    restart: unless-stopped

  extracts:
    <<: *coordinator-image
    command: [python, /opt/sitefit/demo_steps.py, extracts, "https://coordinator:8470", /var/lib/sitefit, /data]
    volumes: ["coordinator:/var/lib/sitefit:ro", "extracts:/data"]
    depends_on:
      coordinator: {condition: service_healthy}

  north:
    <<: *agent
    environment: {SITE: simulated-north}
    volumes: ["north:/var/lib/sitefit", "extracts:/data:ro"]

  south:
    <<: *agent
    environment: {SITE: simulated-south}
    volumes: ["south:/var/lib/sitefit", "extracts:/data:ro"]

  east:
    <<: *agent
    environment: {SITE: simulated-east}
    volumes: ["east:/var/lib/sitefit", "extracts:/data:ro"]

  west:
    <<: *agent
    environment: {SITE: simulated-west}
    volumes: ["west:/var/lib/sitefit", "extracts:/data:ro"]

  study:
    <<: *coordinator-image
    command: [python, /opt/sitefit/demo_steps.py, study, "https://coordinator:8470", /var/lib/sitefit]
    volumes: ["coordinator:/var/lib/sitefit:ro"]
    depends_on:
      north: {condition: service_healthy}
      south: {condition: service_healthy}
      east: {condition: service_healthy}
      west: {condition: service_healthy}

  link:
    <<: *coordinator-image
    command: [python, /opt/sitefit/demo_steps.py, link, "https://coordinator:8470", /var/lib/sitefit]
    volumes: ["coordinator:/var/lib/sitefit:ro"]
    profiles: [by-hand]

networks:
  database: {internal: true}

volumes:
  secrets:
  database:
  coordinator:
  extracts:
  north:
  south:
  east:
  west:
