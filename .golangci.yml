version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # Each layer names the layers that it may import. docs/design/code-map.md explains them.
    depguard:
      rules:
        base:
          files: ["${base-path}/internal/base/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
          deny: [&ours {pkg: github.com/tracefold/tracefold, desc: that layer is not below this one}]
        unsafe:
          files:
            - $all
            - "!${base-path}/internal/base/nocopy/**"
            - "!${base-path}/avro/**"
            - "!${base-path}/internal/embedded/engine/**"
          list-mode: lax
          deny: [{pkg: unsafe, desc: use package nocopy}]
        avro:
          files: ["${base-path}/avro/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
          deny: [*ours]
        rules:
          files: ["${base-path}/internal/rules/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
          deny:
            - *ours
            - {pkg: github.com/twmb/franz-go, desc: the rules are pure functions}
            - {pkg: github.com/ClickHouse, desc: the rules are pure functions}
            - {pkg: github.com/aws, desc: the rules are pure functions}
            - {pkg: github.com/Azure, desc: the rules are pure functions}
            - {pkg: google.golang.org/api, desc: the rules are pure functions}
            - {pkg: github.com/jackc, desc: the rules are pure functions}
            - {pkg: github.com/redis, desc: the rules are pure functions}
            - {pkg: net/http, desc: the rules are pure functions}
        client:
          files: ["${base-path}/internal/client/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/client
          deny: [*ours]
        ddl:
          files: ["${base-path}/ddl/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/internal/client
          deny: [*ours]
        embedded:
          files: ["${base-path}/internal/embedded/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/embedded
          deny: [*ours]
        pipeline:
          files: ["${base-path}/internal/pipeline/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
          deny: [*ours]
        langfuse:
          files: ["${base-path}/internal/langfuse/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
          deny: [*ours]
        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
            - github.com/tracefold/tracefold/api
          deny: [*ours]
        processor:
          files: ["${base-path}/processor/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
          deny: [*ours]
        writer:
          files: ["${base-path}/writer/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
          deny: [*ours]
        propagation:
          files: ["${base-path}/propagation/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
            - github.com/tracefold/tracefold/propagation
          deny: [*ours]
        feed:
          files: ["${base-path}/feed/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
            - github.com/tracefold/tracefold/feed
          deny: [*ours]
        jobs:
          files: ["${base-path}/internal/jobs/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
            - github.com/tracefold/tracefold/internal/jobs
          deny: [*ours]
        ops:
          files: ["${base-path}/internal/ops/**", "!$test", "!**/console/lint/**"]
          list-mode: lax
          allow:
            - github.com/tracefold/tracefold/internal/base
            - github.com/tracefold/tracefold/avro
            - github.com/tracefold/tracefold/internal/rules
            - github.com/tracefold/tracefold/internal/client
            - github.com/tracefold/tracefold/internal/pipeline
            - github.com/tracefold/tracefold/internal/langfuse
            - github.com/tracefold/tracefold/internal/jobs
            - github.com/tracefold/tracefold/internal/ops
            - github.com/tracefold/tracefold/api/lanes
            - github.com/tracefold/tracefold/api/query
            - github.com/tracefold/tracefold/ddl
          deny: [*ours]
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # A struct tag cannot be broken into lines, and a flag's tag holds its help.
      - linters: [lll]
        source: '`.*\b(help|embed):".*`$'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/tracefold/tracefold
