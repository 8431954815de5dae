openapi: "3.0.3"
info:
  title: Tracefold's admin port
  version: "1"
  description: |
    The operator's routes. Every process serves them, and the routes of Connect and the console act on the whole
    installation.

    - The routes tagged Connect are Kafka Connect's REST API. Each stage of the pipeline is a connector, and each path may
      end in a slash.
    - The routes under /console/api/ serve the console's pages, and may change with any release.
    - The public port serves a file of its own at /api/public/openapi.yaml.

servers:
  - {url: /, description: The server that gave you this file.}
  - {url: "http://127.0.0.1:8083", description: tracefold up}

security:
  - {token: []}
  - {tokenAsPassword: []}

tags: [{name: Monitoring}, {name: Profiling}, {name: Connect}, {name: Console}]

paths:
  /metrics:
    get:
      operationId: getMetrics
      tags: [Monitoring]
      summary: Get the process's metrics
      security: []
      responses:
        "200":
          description: In the format that the scraper asks for, by default Prometheus's text.
          content:
            text/plain: {schema: {type: string}}
            application/vnd.google.protobuf: {schema: {type: string, format: binary}}

  /health:
    get:
      operationId: getHealth
      tags: [Monitoring]
      summary: See how long events wait
      security: []
      parameters:
        - name: failIfEventPropagationStuck
          in: query
          description: Fail if an event has waited too long to reach the events tables.
          schema: {type: boolean}
        - name: failIfQueueConsumptionStuck
          in: query
          description: Fail if an event has waited too long to be stored.
          schema: {type: boolean}
        - name: failIfDatabaseUnavailable
          in: query
          description: Fail if ClickHouse does not answer.
          schema: {type: boolean}
        - name: failIfDataDamaged
          in: query
          description: Fail if ClickHouse has damaged parts.
          schema: {type: boolean}
        - name: failIfNoRecentEvents
          in: query
          description: Fail if no span of any project has started in the last 3 minutes.
          schema: {type: boolean}
      responses:
        "200":
          description: No check that was asked for has failed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Health"}}
        "503":
          description: A check has failed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Health"}}

  /ready:
    get:
      operationId: getReadiness
      tags: [Monitoring]
      summary: See whether the process takes requests
      security: []
      responses:
        "200":
          description: It does.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Readiness"}}
        "500":
          description: It is shutting down.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Readiness"}}

  /openapi.yaml:
    get:
      operationId: getOpenAPI
      tags: [Monitoring]
      summary: Get this file
      security: []
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {schema: {type: object, additionalProperties: true}}

  /debug/pprof/:
    get:
      operationId: listProfiles
      tags: [Profiling]
      summary: List Go's profiles
      responses:
        "200":
          description: A page with a link to each.
          content:
            text/html: {schema: {type: string}}
        default: {$ref: "#/components/responses/Refusal"}

  /debug/pprof/{profile}:
    get:
      operationId: getProfile
      tags: [Profiling]
      summary: Get a profile
      parameters:
        - name: profile
          in: path
          required: true
          description: Such as heap, allocs, goroutine, block or mutex.
          schema: {type: string}
        - {name: debug, in: query, schema: {type: integer}}
        - {name: gc, in: query, description: Collect garbage first., schema: {type: integer}}
        - {name: seconds, in: query, description: Give the change over this time., schema: {type: integer}}
      responses:
        "200":
          description: In pprof's format, or as text with debug.
          content:
            application/octet-stream: {schema: {type: string, format: binary}}
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/ProfileRefusal"}

  /debug/pprof/profile:
    get:
      operationId: profileCPU
      tags: [Profiling]
      summary: Profile the CPU
      parameters:
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, default: 30}}
      responses:
        "200":
          description: In pprof's format.
          content:
            application/octet-stream: {schema: {type: string, format: binary}}
        default: {$ref: "#/components/responses/ProfileRefusal"}

  /debug/pprof/trace:
    get:
      operationId: traceExecution
      tags: [Profiling]
      summary: Trace the Go runtime
      parameters:
        - {name: seconds, in: query, description: The default is 1., schema: {type: number}}
      responses:
        "200":
          description: For go tool trace.
          content:
            application/octet-stream: {schema: {type: string, format: binary}}
        default: {$ref: "#/components/responses/ProfileRefusal"}

  /debug/pprof/symbol:
    get:
      operationId: hasSymbols
      tags: [Profiling]
      summary: See whether addresses can be named
      responses:
        "200":
          description: The line num_symbols.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: nameSymbols
      tags: [Profiling]
      summary: Name the functions at some addresses
      description: The body has the addresses in hex, with + between them.
      requestBody:
        required: true
        content:
          text/plain: {schema: {type: string}}
      responses:
        "200":
          description: A line for each address.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Refusal"}

  /:
    get:
      operationId: getWorker
      tags: [Connect]
      summary: Get the versions
      responses:
        "200":
          description: The release of Kafka Connect whose routes these are.
          content:
            application/json:
              schema:
                type: object
                required: [version, commit, kafka_cluster_id]
                properties:
                  version: {type: string}
                  commit: {type: string, description: Tracefold's version.}
                  kafka_cluster_id: {type: string}
        "302": {description: A browser is sent to the console.}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors:
    get:
      operationId: listConnectors
      tags: [Connect]
      summary: List the connectors
      parameters:
        - name: expand
          in: query
          schema:
            type: array
            items: {type: string, enum: [status, info]}
      responses:
        "200":
          description: Their names, or with expand an object by name.
          content:
            application/json:
              schema:
                anyOf:
                  - {type: array, items: {type: string}}
                  - {type: object, additionalProperties: {$ref: "#/components/schemas/ExpandedConnector"}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createConnector
      tags: [Connect]
      summary: Be refused a new connector
      responses:
        "405":
          description: The connectors are fixed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}:
    get:
      operationId: getConnector
      tags: [Connect]
      summary: Get a connector
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: Its config and tasks.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Connector"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteConnector
      tags: [Connect]
      summary: Be refused a connector's deletion
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "405":
          description: The connectors are fixed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/status:
    get:
      operationId: getConnectorStatus
      tags: [Connect]
      summary: Get the state of a connector and its tasks
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: The states.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ConnectorStatus"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/config:
    get:
      operationId: getConnectorConfig
      tags: [Connect]
      summary: Get a connector's config
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: The config.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Config"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: setConnectorConfig
      tags: [Connect]
      summary: Set a connector's config
      description: A key that is left out goes back to the processes' own setting.
      parameters:
        - {$ref: "#/components/parameters/name"}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ConfigChanges"}}
      responses:
        "200":
          description: The connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Connector"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: changeConnectorConfig
      tags: [Connect]
      summary: Change some keys of a connector's config
      parameters:
        - {$ref: "#/components/parameters/name"}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ConfigChanges"}}
      responses:
        "200":
          description: The connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Connector"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/tasks:
    get:
      operationId: listTasks
      tags: [Connect]
      summary: List a connector's tasks
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: One for each process that runs the stage.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, config]
                  properties:
                    id: {$ref: "#/components/schemas/TaskID"}
                    config: {$ref: "#/components/schemas/Config"}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/tasks-config:
    get:
      operationId: getTaskConfigs
      tags: [Connect]
      summary: Get the config of each task
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: The configs, by connector and number.
          content:
            application/json:
              schema: {type: object, additionalProperties: {$ref: "#/components/schemas/Config"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/tasks/{task}/status:
    get:
      operationId: getTaskStatus
      tags: [Connect]
      summary: Get a task's state
      parameters:
        - {$ref: "#/components/parameters/name"}
        - {$ref: "#/components/parameters/task"}
      responses:
        "200":
          description: The state.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Task"}}
        "404":
          description: There is no such connector or task.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/tasks/{task}/restart:
    post:
      operationId: restartTask
      tags: [Connect]
      summary: Restart a task
      parameters:
        - {$ref: "#/components/parameters/name"}
        - {$ref: "#/components/parameters/task"}
      responses:
        "204": {description: The restart is ordered.}
        "404":
          description: There is no such connector or task.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/pause:
    put:
      operationId: pauseConnector
      tags: [Connect]
      summary: Pause a connector
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "202": {description: "Its tasks will pause, and keep their partitions."}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/resume:
    put:
      operationId: resumeConnector
      tags: [Connect]
      summary: Resume a paused or stopped connector
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "202": {description: Its tasks will run.}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/stop:
    put:
      operationId: stopConnector
      tags: [Connect]
      summary: Stop a connector
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "204": {description: "Its tasks will leave their group, so that its offsets can be changed."}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/restart:
    post:
      operationId: restartConnector
      tags: [Connect]
      summary: Restart a connector's tasks
      parameters:
        - {$ref: "#/components/parameters/name"}
        - {name: includeTasks, in: query, description: It only chooses the answer., schema: {type: boolean}}
        - {name: onlyFailed, in: query, schema: {type: boolean}}
      responses:
        "202":
          description: With either parameter, the states.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ConnectorStatus"}}
        "204": {description: The restart is ordered.}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/topics:
    get:
      operationId: getConnectorTopics
      tags: [Connect]
      summary: List the topics that a connector reads
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: Under the connector's name.
          content:
            application/json:
              schema:
                type: object
                additionalProperties:
                  type: object
                  required: [topics]
                  properties:
                    topics: {type: array, items: {type: string}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/topics/reset:
    put:
      operationId: resetConnectorTopics
      tags: [Connect]
      summary: Do nothing, since a connector's topics never change
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "202": {description: Nothing has changed.}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connectors/{name}/offsets:
    get:
      operationId: getOffsets
      tags: [Connect]
      summary: Get a connector's offsets
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: The next record to handle in each partition.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Offsets"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: alterOffsets
      tags: [Connect]
      summary: Move the offsets of a stopped connector
      description: Records that are skipped are never handled.
      parameters:
        - {$ref: "#/components/parameters/name"}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Offsets"}}
      responses:
        "200":
          description: They are moved.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Message"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: resetOffsets
      tags: [Connect]
      summary: Rewind a stopped connector to the oldest records
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: It is rewound.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Message"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connector-plugins:
    get:
      operationId: listPlugins
      tags: [Connect]
      summary: List the kinds of connector
      responses:
        "200":
          description: The plugins.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [class, type, version]
                  properties:
                    class: {type: string}
                    type: {type: string}
                    version: {type: string}
        default: {$ref: "#/components/responses/Refusal"}

  /connector-plugins/{plugin}/config:
    get:
      operationId: getPluginConfig
      tags: [Connect]
      summary: List the keys that can be changed
      parameters:
        - name: plugin
          in: path
          required: true
          description: A class, with or without its package.
          schema: {type: string}
      responses:
        "200":
          description: Their definitions.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Definition"}}
        "404":
          description: There is no such plugin.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /connector-plugins/{plugin}/config/validate:
    put:
      operationId: validateConfig
      tags: [Connect]
      summary: Check a config without applying it
      parameters:
        - name: plugin
          in: path
          required: true
          description: A class, with or without its package.
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ConfigChanges"}}
      responses:
        "200":
          description: The result for each key.
          content:
            application/json:
              schema:
                type: object
                required: [name, error_count, groups, configs]
                properties:
                  name: {type: string}
                  error_count: {type: integer}
                  groups: {type: array, items: {type: string}}
                  configs: {type: array, items: {$ref: "#/components/schemas/CheckedKey"}}
        "404":
          description: There is no such plugin.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console:
    get:
      operationId: findConsole
      tags: [Console]
      summary: Go to the console
      security: []
      responses:
        "302": {description: The console is at console/.}

  /console/:
    get:
      operationId: getConsole
      tags: [Console]
      summary: Get the console's page
      security: []
      responses:
        "200":
          description: It holds no data.
          content:
            text/html: {schema: {type: string}}

  /console/assets/{file}:
    get:
      operationId: getConsoleFile
      tags: [Console]
      summary: Get a script, a style sheet or an icon
      security: []
      parameters:
        - {name: file, in: path, required: true, description: It may have slashes., schema: {type: string}}
      responses:
        "200":
          description: The file.
          content:
            "*/*": {schema: {type: string, format: binary}}
        "301": {description: index.html is at its folder.}
        "404":
          description: There is no such file.
          content:
            text/plain: {schema: {type: string}}

  /console/api/overview:
    get:
      operationId: getOverview
      tags: [Console]
      summary: See the whole pipeline
      responses:
        "200":
          description: The state of all processes.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Overview"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/history:
    get:
      operationId: getHistory
      tags: [Console]
      summary: Get the recent rates and lags
      parameters:
        - name: after
          in: query
          description: Leave out the points up to this time.
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: The points, oldest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Point"}, nullable: true}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/partitions:
    post:
      operationId: growPartitions
      tags: [Console]
      summary: Add partitions
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [count]
              properties:
                count: {type: integer, description: The new total.}
      responses:
        "200":
          description: The new counts.
          content:
            application/json:
              schema:
                type: object
                required: [inUse, created]
                properties:
                  inUse: {type: integer, description: The number that keys are spread over.}
                  created: {type: integer, description: The most that any topic has.}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}:
    get:
      operationId: getStage
      tags: [Console]
      summary: Get a stage's config and offsets
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: The stage.
          content:
            application/json:
              schema:
                type: object
                required: [config, offsets]
                properties:
                  config: {$ref: "#/components/schemas/Config"}
                  offsets: {type: array, items: {$ref: "#/components/schemas/PartitionOffsets"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/pause:
    post:
      operationId: pauseStage
      tags: [Console]
      summary: Pause a stage
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: It is ordered.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Empty"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/resume:
    post:
      operationId: resumeStage
      tags: [Console]
      summary: Resume a stage
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: It is ordered.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Empty"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/stop:
    post:
      operationId: stopStage
      tags: [Console]
      summary: Stop a stage
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: It is ordered.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Empty"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/restart:
    post:
      operationId: restartStage
      tags: [Console]
      summary: Restart a stage
      parameters:
        - {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: The states.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ConnectorStatus"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/config:
    post:
      operationId: configureStage
      tags: [Console]
      summary: Change some keys of a stage's config
      parameters:
        - {$ref: "#/components/parameters/name"}
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: {type: string, nullable: true}}
      responses:
        "200":
          description: The connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Connector"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/plan:
    post:
      operationId: planReset
      tags: [Console]
      summary: See what a reset of offsets would do
      parameters:
        - {$ref: "#/components/parameters/name"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to]
              properties:
                to: {type: string, enum: [earliest, datetime, offset, shift]}
                value: {type: string, description: The time or the number.}
                topic: {type: string, description: Leave the other topics as they are.}
      responses:
        "200":
          description: The plan. Nothing has changed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ResetPlan"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/connectors/{name}/reset:
    post:
      operationId: resetStage
      tags: [Console]
      summary: Carry out the moves of a plan
      parameters:
        - {$ref: "#/components/parameters/name"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [moves]
              properties:
                moves: {type: array, items: {$ref: "#/components/schemas/Move"}}
                skip: {type: boolean, description: It must be true if records would be skipped.}
      responses:
        "200":
          description: What was done.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ResetPlan"}}
        "404":
          description: There is no such connector.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants:
    get:
      operationId: listTenants
      tags: [Console]
      summary: List tenants
      parameters:
        - {name: search, in: query, description: A part of the name or the id., schema: {type: string}}
      responses:
        "200":
          description: At most 100, those with settings first.
          content:
            application/json:
              schema:
                type: object
                required: [tenants, total]
                properties:
                  tenants: {type: array, items: {$ref: "#/components/schemas/Tenant"}}
                  total: {type: integer}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants/{project}/pause:
    post:
      operationId: pauseTenant
      tags: [Console]
      summary: Hold a tenant's events
      parameters:
        - {$ref: "#/components/parameters/project"}
      responses:
        "200":
          description: The tenant.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tenant"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants/{project}/resume:
    post:
      operationId: resumeTenant
      tags: [Console]
      summary: Release a tenant's events
      parameters:
        - {$ref: "#/components/parameters/project"}
      responses:
        "200":
          description: The tenant.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tenant"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants/{project}/pin:
    post:
      operationId: pinTenant
      tags: [Console]
      summary: Pin a tenant to a lane
      parameters:
        - {$ref: "#/components/parameters/project"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [lane]
              properties:
                lane: {type: string, enum: [main, overflow]}
      responses:
        "200":
          description: The tenant.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tenant"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants/{project}/unpin:
    post:
      operationId: unpinTenant
      tags: [Console]
      summary: Let a tenant's traffic choose its lane
      parameters:
        - {$ref: "#/components/parameters/project"}
      responses:
        "200":
          description: The tenant.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tenant"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants/{project}/throttle:
    post:
      operationId: throttleTenant
      tags: [Console]
      summary: Store a tenant's events at a set rate
      parameters:
        - {$ref: "#/components/parameters/project"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [throttle]
              properties:
                throttle: {type: number, description: "Events a second, or 0 for no limit."}
      responses:
        "200":
          description: The tenant.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tenant"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/tenants/{project}/quota:
    post:
      operationId: limitTenant
      tags: [Console]
      summary: Refuse a tenant's events above a rate
      parameters:
        - {$ref: "#/components/parameters/project"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [quota]
              properties:
                quota: {type: number, description: "Events a second, or 0 for no limit."}
      responses:
        "200":
          description: The tenant.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tenant"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/dead-letters:
    get:
      operationId: listDeadLetters
      tags: [Console]
      summary: List the open dead letters
      parameters:
        - {name: stage, in: query, description: Only those of this stage., schema: {type: string}}
      responses:
        "200":
          description: The newest 100.
          content:
            application/json:
              schema:
                type: object
                required: [letters, total, stage]
                properties:
                  letters: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}
                  total: {type: integer}
                  stage: {type: string}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/dead-letters/replay:
    post:
      operationId: replayDeadLetters
      tags: [Console]
      summary: Send the events of dead letters through the pipeline again
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/LetterSelection"}}
      responses:
        "200":
          description: What became of them.
          content:
            application/json: {schema: {$ref: "#/components/schemas/LetterOutcome"}}
        "404":
          description: None of them is open.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/dead-letters/discard:
    post:
      operationId: discardDeadLetters
      tags: [Console]
      summary: Close dead letters without storing their events
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/LetterSelection"}}
      responses:
        "200":
          description: What became of them.
          content:
            application/json: {schema: {$ref: "#/components/schemas/LetterOutcome"}}
        "404":
          description: None of them is open.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/jobs:
    get:
      operationId: listJobs
      tags: [Console]
      summary: List replays and repricings
      responses:
        "200":
          description: The newest 100.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Job"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      tags: [Console]
      summary: Stop a job
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: It is ordered.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Empty"}}
        "404":
          description: It does not run in this process.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/replays/plan:
    post:
      operationId: planReplay
      tags: [Console]
      summary: See what a replay would cover
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}
      responses:
        "200":
          description: The plan. Nothing has begun.
          content:
            application/json:
              schema:
                type: object
                required: [job, resumed]
                properties:
                  job: {$ref: "#/components/schemas/Job"}
                  resumed: {type: boolean, description: Whether it goes on with an unfinished replay.}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/replays:
    post:
      operationId: startReplay
      tags: [Console]
      summary: Replay a project's raw events
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}
      responses:
        "200":
          description: It has begun.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Job"}}
        "409":
          description: The same job is running, or too many are.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/replays/{id}/resume:
    post:
      operationId: resumeReplay
      tags: [Console]
      summary: Go on with an unfinished replay
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: It has begun.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Job"}}
        "409":
          description: The same job is running, or too many are.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/repricings:
    post:
      operationId: startRepricing
      tags: [Console]
      summary: Price stored calls again
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                model:
                  type: string
                  description: A name that clients sent, or the id or name of a model with prices.
                all: {type: boolean, description: The calls of every model.}
                unpriced: {type: boolean, description: Only the calls without a cost. The period may then be left open.}
                project: {type: string, description: "An id or a name. Without it, all projects."}
                from: {type: string, description: "A time, now, or a duration such as 2h for so long ago."}
                to: {type: string, description: "A time, now, or a duration such as 2h for so long ago."}
      responses:
        "200":
          description: It has begun.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Job"}}
        "409":
          description: The same job is running, or too many are.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/projects/{project}/traces:
    get:
      operationId: browseTraces
      tags: [Console]
      summary: List a project's traces
      parameters:
        - {$ref: "#/components/parameters/project"}
        - {name: fromTimestamp, in: query, description: A time or a duration before now., schema: {type: string}}
        - {name: toTimestamp, in: query, description: The end is left out., schema: {type: string}}
        - {name: level, in: query, description: The highest level of a span., schema: {type: string}}
        - {name: name, in: query, description: Part of it in any letter case., schema: {type: string}}
        - {name: userId, in: query, description: In any letter case., schema: {type: string}}
        - {name: sessionId, in: query, description: In any letter case., schema: {type: string}}
        - {name: tag, in: query, description: In any letter case., schema: {type: string}}
        - {name: environment, in: query, description: In any letter case., schema: {type: string}}
        - {name: traceId, in: query, description: Also tried in lower and in upper case., schema: {type: string}}
        - {name: cursor, in: query, description: That of the page before., schema: {type: string}}
        - {name: limit, in: query, description: 25 by default., schema: {type: integer, minimum: 1, maximum: 100}}
      responses:
        "200":
          description: The totals of each trace and the start of its input, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [traces, matches]
                properties:
                  traces: {type: array, items: {type: object, additionalProperties: true}}
                  matches: {type: integer, description: The traces of this page and all later ones.}
                  cursor: {type: string, description: Absent on the last page.}
        "404":
          description: There is no such project.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/projects/{project}/trace:
    get:
      operationId: viewTrace
      tags: [Console]
      summary: Get a trace's totals and its own scores
      parameters:
        - {$ref: "#/components/parameters/project"}
        - {name: id, in: query, required: true, description: The trace's id., schema: {type: string}}
        - {name: known, in: query, description: A revision that the caller has., schema: {type: string}}
      responses:
        "200":
          description: The trace without its spans, or only its revision if that is the known one.
          content:
            application/json:
              schema:
                type: object
                required: [revision]
                properties:
                  revision: {type: string, description: It changes with each span and score.}
                  id: {type: string}
                  name: {type: string}
                  timestamp: {type: string}
                  level: {type: string}
                  userId: {type: string}
                  sessionId: {type: string}
                  environment: {type: string}
                  release: {type: string}
                  version: {type: string}
                  tags: {type: array, items: {type: string}}
                  spans: {type: integer}
                  latency: {type: number, description: In seconds.}
                  tokens: {type: number}
                  cost: {type: number}
                  usageDetails: {type: object, additionalProperties: {type: number}}
                  costDetails: {type: object, additionalProperties: {type: number}}
                  scores: {type: array, items: {type: object, additionalProperties: true}}
        "404":
          description: There is no such project or trace.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/projects/{project}/trace/spans:
    get:
      operationId: viewSpans
      tags: [Console]
      summary: List the lines of a trace's tree
      parameters:
        - {$ref: "#/components/parameters/project"}
        - {name: id, in: query, required: true, description: The trace's id., schema: {type: string}}
        - {name: cursor, in: query, description: That of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 25000, default: 25000}}
      responses:
        "200":
          description: The spans in order of their start. Times are in microseconds.
          content:
            application/json:
              schema:
                type: object
                required: [spans]
                properties:
                  spans:
                    type: array
                    items:
                      type: object
                      required: [id, parent, name, type, level, start, duration]
                      properties:
                        id: {type: string}
                        parent: {type: string}
                        name: {type: string}
                        type: {type: string}
                        level: {type: string}
                        model: {type: string}
                        start: {type: integer}
                        duration: {type: integer, nullable: true}
                  cursor: {type: string, description: Absent on the last page.}
        "404":
          description: There is no such project.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/projects/{project}/trace/span:
    get:
      operationId: viewSpan
      tags: [Console]
      summary: Get a span without its content
      parameters:
        - {$ref: "#/components/parameters/project"}
        - {name: id, in: query, required: true, description: The trace's id., schema: {type: string}}
        - {name: span, in: query, required: true, description: The span's id., schema: {type: string}}
      responses:
        "200":
          description: The span, its own scores, and the call whose conversation it continues.
          content:
            application/json:
              schema:
                type: object
                required: [id, revision, span, scores, before]
                properties:
                  id: {type: string}
                  revision: {type: string}
                  span: {type: object, additionalProperties: true}
                  scores: {type: array, items: {type: object, additionalProperties: true}}
                  before:
                    type: object
                    nullable: true
                    required: [id, revision]
                    properties:
                      id: {type: string}
                      revision: {type: string}
        "404":
          description: There is no such project or span.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/projects/{project}/trace/content:
    get:
      operationId: viewContent
      tags: [Console]
      summary: Get the input, output and metadata of a span or a trace
      parameters:
        - {$ref: "#/components/parameters/project"}
        - {name: id, in: query, required: true, description: The trace's id., schema: {type: string}}
        - {name: span, in: query, description: Without it the answer is the trace's., schema: {type: string}}
      responses:
        "200":
          description: The input and output are the texts that are stored.
          content:
            application/json:
              schema:
                type: object
                required: [input, output, metadata]
                properties:
                  input: {type: string}
                  output: {type: string}
                  metadata: {type: object, additionalProperties: true}
        "404":
          description: There is no such project, trace or span.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /console/api/projects/{project}/media/{id}:
    get:
      operationId: viewMedium
      tags: [Console]
      summary: Get a file for the viewer
      parameters:
        - {$ref: "#/components/parameters/project"}
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The file, under a type that holds no program.
          content:
            application/json:
              schema:
                type: object
                required: [contentType, base64]
                properties:
                  contentType: {type: string}
                  base64: {type: string, format: byte}
        "404":
          description: There is no such project or file.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        "422":
          description: It is larger than 64 MiB.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The admin token.}
    tokenAsPassword:
      type: http
      scheme: basic
      description: The admin token as the password. The user's name goes into the log of actions.
  parameters:
    name:
      name: name
      in: path
      required: true
      description: A connector, such as processor or writer-events_full.
      schema: {type: string}
    task: {name: task, in: path, required: true, schema: {type: integer}}
    project: {name: project, in: path, required: true, description: A project's id or name., schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Refusal:
      description: |
        | Status | Cause |
        |---|---|
        | 400 | A parameter or the body is wrong, or the connector is in the wrong state |
        | 401 | The token is missing or wrong |
        | 403 | A page of another origin has asked for an action |
        | 404, 405 | There is no such thing, or it has no such method |
        | 409 | Another action is in the way |
        | 422, 429 | A read has reached one of its limits |
        | 500, 503 | A server behind Tracefold has failed or does not answer |
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    ProfileRefusal:
      description: As Refusal, or the profiler's own error as text.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
        text/plain: {schema: {type: string}}
  schemas:
    Error:
      type: object
      required: [error_code, message]
      properties:
        error_code: {type: integer, description: The status.}
        message: {type: string, description: "The cause, for a person."}
    Message:
      type: object
      required: [message]
      properties:
        message: {type: string}
    Empty: {type: object, maxProperties: 0}
    Health:
      type: object
      required: [status, version, oldestUnstoredEventSeconds, oldestUnpropagatedEventSeconds, message]
      properties:
        status: {type: string, description: "OK, or what has failed."}
        version: {type: string}
        oldestUnstoredEventSeconds: {type: number, nullable: true, description: Null if Kafka cannot tell.}
        oldestUnpropagatedEventSeconds: {type: number, nullable: true, description: Null if Kafka cannot tell.}
        damagedParts: {type: integer}
        message: {type: string, description: As in Kafka Connect's health check.}
    Readiness:
      type: object
      required: [status, version]
      properties:
        status: {type: string}
        version: {type: string}
    State: {type: string, enum: [RUNNING, PAUSED, STOPPED, FAILED, UNASSIGNED, RESTARTING]}
    Config: {type: object, additionalProperties: {type: string}}
    ConfigChanges:
      type: object
      description: >-
        Only batch.rows, batch.bytes and batch.interval.ms can change. A value is a string or a number, and null removes
        the setting.
      additionalProperties: true
    Connector:
      type: object
      required: [name, type, config, tasks]
      properties:
        name: {type: string}
        type: {type: string}
        config: {$ref: "#/components/schemas/Config"}
        tasks: {type: array, items: {$ref: "#/components/schemas/TaskID"}}
    TaskID:
      type: object
      required: [connector, task]
      properties:
        connector: {type: string}
        task: {type: integer}
    WorkerState:
      type: object
      required: [state, worker_id]
      properties:
        state: {$ref: "#/components/schemas/State"}
        worker_id: {type: string}
        trace: {type: string, description: The error of a task that has failed.}
    Task:
      allOf:
        - {$ref: "#/components/schemas/WorkerState"}
        - type: object
          required: [id]
          properties:
            id: {type: integer}
    ConnectorStatus:
      type: object
      required: [name, type, connector, tasks]
      properties:
        name: {type: string}
        type: {type: string}
        connector: {$ref: "#/components/schemas/WorkerState"}
        tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
    ExpandedConnector:
      type: object
      properties:
        status: {$ref: "#/components/schemas/ConnectorStatus"}
        info: {$ref: "#/components/schemas/Connector"}
    Offsets:
      type: object
      required: [offsets]
      properties:
        offsets:
          type: array
          items:
            type: object
            required: [partition, offset]
            properties:
              partition:
                type: object
                required: [kafka_topic, kafka_partition]
                properties:
                  kafka_topic: {type: string}
                  kafka_partition: {type: integer}
              offset:
                description: Null means the partition's start.
                type: object
                required: [kafka_offset]
                properties:
                  kafka_offset: {type: integer, format: int64}
                nullable: true
    Definition:
      type: object
      required:
        [name, display_name, type, documentation, importance, width, group, required, default_value, dependents, order,
         order_in_group]
      properties:
        name: {type: string}
        display_name: {type: string}
        type: {type: string}
        documentation: {type: string}
        importance: {type: string}
        width: {type: string}
        group: {type: string}
        required: {type: boolean}
        default_value: {type: string, nullable: true}
        dependents: {type: array, items: {type: string}}
        order: {type: integer}
        order_in_group: {type: integer}
    CheckedKey:
      type: object
      required: [definition, value]
      properties:
        definition: {$ref: "#/components/schemas/Definition"}
        value:
          type: object
          required: [name, value, recommended_values, errors, visible]
          properties:
            name: {type: string}
            value: {type: string, nullable: true}
            recommended_values: {type: array, items: {type: string}}
            errors: {type: array, items: {type: string}}
            visible: {type: boolean}
    Overview:
      type: object
      required:
        [at, workers, api, stages, tenants, partitions, heldRecords, jobs, failingDeletions, gaps, diskFull, diagnosis,
         unpriced, deadLetters, layout, unused]
      properties:
        at: {type: string, format: date-time}
        workers: {type: array, items: {$ref: "#/components/schemas/Worker"}}
        api: {$ref: "#/components/schemas/APIOverview"}
        stages: {type: array, items: {$ref: "#/components/schemas/Stage"}, description: In the order of the pipeline.}
        tenants:
          type: array
          items: {$ref: "#/components/schemas/BusyTenant"}
          nullable: true
          description: The busiest.
        partitions:
          type: array
          items: {$ref: "#/components/schemas/BusyPartition"}
          description: The processor's, the most lagging first.
        heldRecords:
          type: integer
          format: int64
          description: Pointers that wait because of a pause, a throttle or a blocked table.
        jobs: {$ref: "#/components/schemas/JobLeader"}
        failingDeletions: {$ref: "#/components/schemas/FailingDeletions"}
        gaps:
          type: array
          items: {$ref: "#/components/schemas/Gap"}
          nullable: true
          description: What was lost and is not recovered yet.
        diskFull: {type: boolean}
        diagnosis:
          type: object
          allOf: [{$ref: "#/components/schemas/Diagnosis"}]
          nullable: true
          description: Null unless the pipeline is stuck.
        unpriced:
          type: object
          allOf: [{$ref: "#/components/schemas/Unpriced"}]
          nullable: true
          description: Null until the jobs have looked.
        deadLetters: {type: object, additionalProperties: {type: integer}, description: "The open ones, by stage."}
        layout: {type: integer, description: The number of partitions in use.}
        unused: {type: boolean, description: Whether no event has ever been accepted.}
    Worker:
      type: object
      required: [name, version, roles]
      properties:
        name: {type: string}
        version: {type: string}
        roles: {type: array, items: {type: string}}
    APIRates:
      type: object
      required: [acceptedPerSecond, refusedPerSecond, refusedRequestsPerSecond]
      properties:
        acceptedPerSecond: {type: number}
        refusedPerSecond: {type: number}
        refusedRequestsPerSecond: {type: number}
    APIOverview:
      allOf:
        - {$ref: "#/components/schemas/APIRates"}
        - type: object
          required: [workers]
          properties:
            workers: {type: integer}
    StageRates:
      type: object
      required: [name, recordsPerSecond, lagRecords, lagSeconds]
      properties:
        name: {type: string}
        recordsPerSecond: {type: number}
        lagRecords: {type: integer, format: int64}
        lagSeconds: {type: number}
    Stage:
      allOf:
        - {$ref: "#/components/schemas/StageRates"}
        - type: object
          required: [state, waitingRecords, members]
          properties:
            state: {$ref: "#/components/schemas/State"}
            waitingRecords:
              type: integer
              format: int64
              description: Those of the lag that wait for their trace's root.
            members: {type: array, items: {$ref: "#/components/schemas/Member"}}
            lastError: {type: string}
            lastErrorAt: {type: string, format: date-time}
    Member:
      type: object
      required: [worker, state, tuning, partitions, recordsPerSecond]
      properties:
        worker: {type: string}
        state: {$ref: "#/components/schemas/State"}
        tuning: {$ref: "#/components/schemas/Tuning"}
        partitions: {type: array, items: {type: integer}, nullable: true}
        recordsPerSecond: {type: number}
        lastError: {type: string}
        lastErrorAt: {type: string, format: date-time}
    Tuning:
      description: The bounds of a batch.
      type: object
      properties:
        bytes: {type: integer, format: int64}
        items: {type: integer, format: int64}
        interval: {type: integer, format: int64, description: Nanoseconds.}
    Point:
      type: object
      required: [at, api, stages]
      properties:
        at: {type: string, format: date-time}
        api: {$ref: "#/components/schemas/APIRates"}
        stages: {type: array, items: {$ref: "#/components/schemas/StageRates"}, nullable: true}
    BusyTenant:
      type: object
      required: [projectId, name, eventsPerSecond, bytesPerSecond, refusedPerSecond, backlogBytes, lane, cost, orders]
      properties:
        projectId: {type: string}
        name: {type: string}
        eventsPerSecond: {type: number}
        bytesPerSecond: {type: number}
        refusedPerSecond: {type: number}
        backlogBytes: {type: integer, format: int64}
        lane: {type: string, description: "main, overflow or held."}
        reason: {type: string, description: Why it is in that lane.}
        cost: {$ref: "#/components/schemas/TenantCost"}
        orders: {$ref: "#/components/schemas/TenantSettings"}
    TenantCost:
      type: object
      required: [cores, memoryBytesPerSecond, partsPerSecond]
      properties:
        cores: {type: number}
        memoryBytesPerSecond: {type: number}
        partsPerSecond: {type: number}
    TenantSettings:
      type: object
      properties:
        lane: {type: string}
        paused: {type: boolean}
        throttle: {type: number}
        quota: {type: number}
        rootWait: {type: integer, format: int64, description: Nanoseconds.}
    BusyPartition:
      type: object
      required: [lane, topic, partition, owner, recordsPerSecond, lagRecords]
      properties:
        lane: {type: string}
        topic: {type: string}
        partition: {type: integer}
        owner: {type: string}
        recordsPerSecond: {type: number}
        lagRecords: {type: integer, format: int64}
    JobLeader:
      type: object
      required: [leader, candidates, excluded]
      properties:
        leader: {type: string, description: Empty if no process leads.}
        candidates: {type: array, items: {type: string}, nullable: true}
        excluded: {type: array, items: {type: string}, nullable: true}
    FailingDeletions:
      type: object
      required: [count]
      properties:
        count: {type: integer}
        oldest:
          type: array
          items:
            type: object
            required: [id, projectId, error]
            properties:
              id: {type: string}
              projectId: {type: string}
              error: {type: string}
    Gap:
      type: object
      required: [id, cause, message, partition, fromOffset, toOffset, to]
      properties:
        id: {type: string}
        cause: {type: string}
        message: {type: string}
        topic: {type: string}
        partition: {type: integer}
        fromOffset: {type: integer, format: int64}
        toOffset: {type: integer, format: int64}
        numbering: {type: integer, format: int64}
        from: {type: string, format: date-time}
        to: {type: string, format: date-time}
        expiredBefore: {type: string, format: date-time}
        closedAt: {type: string, format: date-time}
    Diagnosis:
      type: object
      required: [stage, cause, message]
      properties:
        stage: {type: string}
        cause: {type: string, enum: [paused, stopped, absent, failing, stalled]}
        message: {type: string}
        lastError: {type: string}
    Unpriced:
      description: The models that were called without a price.
      type: object
      required: [models, omittedModels, omittedCalls]
      properties:
        checkedAt: {type: string, format: date-time}
        since: {type: string, format: date-time}
        error: {type: string}
        models: {type: array, items: {$ref: "#/components/schemas/UnpricedModel"}}
        omittedModels: {type: integer, format: int64}
        omittedCalls: {type: integer, format: int64}
    UnpricedModel:
      type: object
      required: [projectId, projectName, model, cause, advice, calls, lastStartTime, commands]
      properties:
        projectId: {type: string}
        projectName: {type: string}
        model: {type: string}
        cause: {type: string}
        advice: {type: string}
        calls: {type: integer, format: int64}
        lastStartTime: {type: string, format: date-time}
        commands: {type: array, items: {type: string}, description: Lines for a shell that price the calls.}
    PartitionOffsets:
      type: object
      required: [topic, partition, start, offset, end, lag]
      properties:
        topic: {type: string}
        partition: {type: integer}
        start: {type: integer, format: int64, description: The oldest record that Kafka has.}
        offset: {type: integer, format: int64, description: The next to handle.}
        end: {type: integer, format: int64, description: The next to arrive.}
        lag: {type: integer, format: int64}
    Move:
      type: object
      required: [topic, partition, from, to]
      properties:
        topic: {type: string}
        partition: {type: integer}
        from: {type: integer, format: int64}
        to: {type: integer, format: int64}
    ResetPlan:
      type: object
      required: [connector, moves, repeated, skipped, warnings]
      properties:
        connector: {type: string}
        moves: {type: array, items: {$ref: "#/components/schemas/Move"}}
        repeated: {type: integer, format: int64, description: Records that are handled again.}
        skipped: {type: integer, format: int64, description: Records that are never handled.}
        warnings: {type: array, items: {type: string}}
    Tenant:
      type: object
      required: [projectId, name, organization, pinned, paused, throttle, quota, rootWaitSeconds]
      properties:
        projectId: {type: string}
        name: {type: string}
        organization: {type: string}
        pinned: {type: string, description: "A lane, or empty."}
        paused: {type: boolean}
        throttle: {type: number, description: "Events a second, or 0 for no limit."}
        quota: {type: number, description: "Events a second, or 0 for no limit."}
        rootWaitSeconds: {type: number, nullable: true, description: Null without a setting of its own.}
    DeadLetter:
      type: object
      required: [id, at, stage, cause, topic, partition, offset, item, projectId, projectName, kind, entityId, events]
      properties:
        id: {type: integer, format: int64}
        at: {type: string, format: date-time}
        stage: {type: string}
        cause: {type: string}
        topic: {type: string}
        partition: {type: integer}
        offset: {type: integer, format: int64}
        item: {type: integer}
        projectId: {type: string, description: Empty for a record that could not be decoded.}
        projectName: {type: string, description: Empty for a record that could not be decoded.}
        kind: {type: string, description: Empty for a record that could not be decoded.}
        entityId: {type: string, description: Empty for a record that could not be decoded.}
        events: {type: integer}
        records: {type: array, items: {type: string}, description: The objects that hold kept records.}
    LetterSelection:
      type: object
      required: [to]
      properties:
        from: {type: integer, format: int64, description: The first id.}
        to: {type: integer, format: int64, description: The last id.}
        stage: {type: string}
    LetterOutcome:
      type: object
      required: [resolved, left]
      properties:
        resolved: {type: array, items: {type: integer, format: int64}, description: The ids that are closed now.}
        left:
          type: array
          description: Those that stay open.
          items:
            type: object
            required: [id, reason]
            properties:
              id: {type: integer, format: int64}
              reason: {type: string}
    ReplayRequest:
      type: object
      required: [project, from, to]
      properties:
        project: {type: string, description: An id or a name.}
        from: {type: string, description: "A time of arrival, now, or a duration such as 2h for so long ago."}
        to: {type: string, description: "A time of arrival, now, or a duration such as 2h for so long ago."}
        restart: {type: boolean, description: Drop the progress of an unfinished replay of the same request.}
        rebuild: {type: boolean, description: Also make the rows again that have gone.}
    Job:
      type: object
      required: [id, kind, project, model, from, to, startedAt, state, message, progress]
      properties:
        id: {type: string}
        kind: {type: string, enum: [replay, reprice]}
        project: {type: string, description: "A name, or empty for all."}
        model: {type: string}
        from: {type: string, format: date-time}
        to: {type: string, format: date-time}
        startedAt: {type: string, format: date-time}
        state:
          type: string
          description: running, done, failed, stopped or unfinished. Only the list of jobs keeps it current.
        message: {type: string, description: An error or a warning.}
        progress: {$ref: "#/components/schemas/Progress"}
    Progress:
      type: object
      required: [phase, scanned, total, sent, stored]
      properties:
        phase: {type: string}
        scanned: {type: integer, format: int64}
        total: {type: integer, format: int64}
        sent: {type: integer, format: int64}
        stored: {type: integer, format: int64}
