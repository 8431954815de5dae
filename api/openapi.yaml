openapi: "3.0.3"
info:
  title: Tracefold's public port
  version: "1"
  description: |
    The routes that take events and answer reads. Langfuse's SDKs and OpenTelemetry's exporters work with them.

    - A process serves the routes of its roles, and answers 404 or 405 to the others.
    - In front of a Langfuse, the routes that stay Langfuse's are passed on to it.
    - A parameter that is an array may be repeated, or given once with commas.
    - Answers may gain fields.
    - Every path answers a browser's preflight request, for any origin.
    - OTLP over gRPC has a port of its own, with OpenTelemetry's Export services for traces, logs and metrics.
    - The admin port serves a file of its own at /openapi.yaml.

servers:
  - {url: /, description: The server that gave you this file.}
  - {url: "http://127.0.0.1:3000", description: tracefold up}

security:
  - {projectKey: []}

tags:
  - {name: Sending}
  - {name: Scores}
  - {name: Metrics}
  - {name: Observations}
  - {name: Traces}
  - {name: Deletion}
  - {name: Prices}
  - {name: Media}
  - {name: Projects}
  - {name: Server}

paths:
  /api/public/otel/v1/traces:
    post:
      operationId: exportTraces
      tags: [Sending]
      summary: Send spans over OTLP
      description: >-
        Success means that the spans are durable. A span that cannot be stored is counted in partialSuccess, and the
        others are kept.
      parameters:
        - {$ref: "#/components/parameters/ContentEncoding"}
        - {$ref: "#/components/parameters/IngestionVersion"}
      requestBody:
        required: true
        content:
          application/x-protobuf: {schema: {type: string, format: binary}}
          application/json: {schema: {$ref: "#/components/schemas/ExportRequest"}}
      responses:
        "200":
          description: The export response, encoded as the request was.
          content:
            application/x-protobuf: {schema: {type: string, format: binary}}
            application/json: {schema: {$ref: "#/components/schemas/ExportResponse"}}
        default: {$ref: "#/components/responses/ExportRefusal"}

  /api/public/otel/v1/logs:
    post:
      operationId: exportLogs
      tags: [Sending]
      summary: Send GenAI log events over OTLP
      description: The events fill the input and output of their spans. Other log records are dropped.
      parameters:
        - {$ref: "#/components/parameters/ContentEncoding"}
      requestBody:
        required: true
        content:
          application/x-protobuf: {schema: {type: string, format: binary}}
          application/json: {schema: {$ref: "#/components/schemas/ExportRequest"}}
      responses:
        "200":
          description: The export response, encoded as the request was.
          content:
            application/x-protobuf: {schema: {type: string, format: binary}}
            application/json: {schema: {$ref: "#/components/schemas/ExportResponse"}}
        default: {$ref: "#/components/responses/ExportRefusal"}

  /api/public/otel/v1/metrics:
    post:
      operationId: exportMetrics
      tags: [Sending]
      summary: Accept and drop OTLP metrics
      description: An exporter that sends all its signals to one address then logs no errors.
      parameters:
        - {$ref: "#/components/parameters/ContentEncoding"}
      requestBody:
        required: true
        content:
          application/x-protobuf: {schema: {type: string, format: binary}}
          application/json: {schema: {$ref: "#/components/schemas/ExportRequest"}}
      responses:
        "200":
          description: The export response, encoded as the request was.
          content:
            application/x-protobuf: {schema: {type: string, format: binary}}
            application/json: {schema: {$ref: "#/components/schemas/ExportResponse"}}
        default: {$ref: "#/components/responses/ExportRefusal"}

  /api/public/ingestion:
    post:
      operationId: sendBatch
      tags: [Sending]
      summary: Send events of the batch API
      description: Each event is accepted or refused by itself. A public key alone may send only scores.
      security:
        - {projectKey: []}
        - {publicKey: []}
      parameters:
        - {$ref: "#/components/parameters/ContentEncoding"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [batch]
              properties:
                batch: {type: array, items: {$ref: "#/components/schemas/Event"}}
                metadata: {nullable: true, description: It is not stored.}
      responses:
        "207":
          description: What became of each event.
          content:
            application/json:
              schema:
                type: object
                required: [successes, errors]
                properties:
                  successes: {type: array, items: {$ref: "#/components/schemas/EventOutcome"}}
                  errors: {type: array, items: {$ref: "#/components/schemas/EventOutcome"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/scores:
    post:
      operationId: sendScores
      tags: [Sending]
      summary: Send one score, or an array of them
      security:
        - {projectKey: []}
        - {publicKey: []}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              anyOf:
                - {$ref: "#/components/schemas/NewScore"}
                - {type: array, items: {$ref: "#/components/schemas/NewScore"}}
      responses:
        "200":
          description: The one score is durable.
          content:
            application/json:
              schema:
                type: object
                required: [id]
                properties:
                  id: {type: string}
        "202":
          description: Every score of the array is durable.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Message"}}
        "207":
          description: Some scores of the array were refused, and the others are durable.
          content:
            application/json:
              schema:
                type: object
                required: [accepted, rejected, errors]
                properties:
                  accepted: {type: integer}
                  rejected: {type: integer}
                  errors: {type: array, items: {$ref: "#/components/schemas/Message"}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: listScoresV1
      tags: [Scores]
      summary: List scores, in the form of version 1
      description: This version shows only the scores of traces, and no corrections.
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
        - {name: name, in: query, schema: {type: string}}
        - {name: configId, in: query, schema: {type: string}}
        - {name: queueId, in: query, schema: {type: string}}
        - {name: traceId, in: query, schema: {type: string}}
        - {name: sessionId, in: query, schema: {type: string}}
        - {name: datasetRunId, in: query, schema: {type: string}}
        - name: scoreIds
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: observationId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - {name: value, in: query, schema: {type: number}}
        - name: operator
          in: query
          description: How value is compared. The default is equality.
          schema: {type: string, enum: ["<", ">", "<=", ">=", "!=", "="]}
        - {name: userId, in: query, description: The trace's user., schema: {type: string}}
        - name: traceTags
          in: query
          description: The trace has all of these.
          schema: {type: array, items: {type: string}}
        - {name: fields, in: query, description: "score, or score,trace, which is the default.", schema: {type: string}}
        - {$ref: "#/components/parameters/source"}
        - {$ref: "#/components/parameters/dataType"}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/fromTimestamp"}
        - {$ref: "#/components/parameters/toTimestamp"}
        - {$ref: "#/components/parameters/filter"}
      responses:
        "200":
          description: The scores, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/ListedOlderScore"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/dataset-run-items:
    post:
      operationId: sendRunItem
      tags: [Sending]
      summary: Tie a trace to a dataset's item in a run
      description: It needs Langfuse's Postgres.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [runName, datasetItemId]
              properties:
                runName: {type: string}
                datasetItemId: {type: string}
                traceId: {type: string, nullable: true, description: Give at least one of traceId and observationId.}
                observationId:
                  type: string
                  nullable: true
                  description: Give at least one of traceId and observationId.
                runDescription: {type: string, nullable: true}
                datasetVersion:
                  type: string
                  format: date-time
                  nullable: true
                  description: Take the item as it was at this time.
                metadata: {nullable: true, description: The run's.}
                createdAt: {type: string, format: date-time, nullable: true}
      responses:
        "200":
          description: The run item.
          content:
            application/json: {schema: {$ref: "#/components/schemas/RunItem"}}
        "404":
          description: There is no such item or observation, or no Langfuse keeps datasets for this installation.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/v2/metrics:
    get:
      operationId: getMetrics
      tags: [Metrics]
      summary: Aggregate spans or scores
      description: >-
        Without config.row_limit the answer is whole, or else refused. With it, meta says whether more groups follow.
      parameters:
        - name: query
          in: query
          required: true
          content:
            application/json: {schema: {$ref: "#/components/schemas/MetricsQuery"}}
        - {name: cursor, in: query, description: The same as cursor inside the query., schema: {type: string}}
      responses:
        "200":
          description: A row for each group.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Metrics"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/metrics/daily:
    get:
      operationId: getDailyMetrics
      tags: [Metrics]
      summary: List the usage and cost of each day
      description: >-
        A trace counts on the day of its timestamp, and an observation on the day of its start. The range of time
        applies to each by itself.
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
        - {name: traceName, in: query, schema: {type: string}}
        - {name: userId, in: query, description: The trace's user., schema: {type: string}}
        - {$ref: "#/components/parameters/tags"}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/fromTimestamp"}
        - {$ref: "#/components/parameters/toTimestamp"}
      responses:
        "200":
          description: The days in UTC that have a trace or an observation, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/DailyMetrics"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/v2/observations:
    get:
      operationId: listSpans
      tags: [Observations]
      summary: List spans
      parameters:
        - name: fields
          in: query
          description: >-
            Groups of fields, with commas between them: core, basic, time, io, metadata, model, usage, prompt, metrics,
            trace_context. The default is basic, and core is always there.
          schema: {type: string}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 1000, default: 50}}
        - {$ref: "#/components/parameters/cursor"}
        - name: expandMetadata
          in: query
          description: It has no effect, because metadata is never cut.
          schema: {type: string}
        - {name: parseIoAsJson, in: query, description: Only false is accepted., schema: {type: boolean}}
        - {name: name, in: query, schema: {type: string}}
        - {name: userId, in: query, schema: {type: string}}
        - {name: sessionId, in: query, schema: {type: string}}
        - {name: traceId, in: query, schema: {type: string}}
        - {name: version, in: query, schema: {type: string}}
        - {name: parentObservationId, in: query, schema: {type: string}}
        - name: type
          in: query
          description: Any of these.
          schema: {type: array, items: {$ref: "#/components/schemas/ObservationType"}}
        - name: level
          in: query
          description: Any of these.
          schema: {type: array, items: {$ref: "#/components/schemas/Level"}}
        - {name: isRootObservation, in: query, schema: {type: boolean}}
        - {name: fromStartTime, in: query, description: Inclusive., schema: {$ref: "#/components/schemas/Moment"}}
        - {name: toStartTime, in: query, description: Exclusive., schema: {$ref: "#/components/schemas/Moment"}}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/filter"}
      responses:
        "200":
          description: The spans, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Span"}}
                  meta: {$ref: "#/components/schemas/CursorMeta"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/observations:
    get:
      operationId: listObservations
      tags: [Observations]
      summary: List observations, in the older form
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
        - {name: name, in: query, schema: {type: string}}
        - {name: userId, in: query, schema: {type: string}}
        - {name: sessionId, in: query, schema: {type: string}}
        - {name: traceId, in: query, schema: {type: string}}
        - {name: version, in: query, schema: {type: string}}
        - {name: parentObservationId, in: query, schema: {type: string}}
        - name: type
          in: query
          description: Any of these.
          schema: {type: array, items: {$ref: "#/components/schemas/ObservationType"}}
        - name: level
          in: query
          description: Any of these.
          schema: {type: array, items: {$ref: "#/components/schemas/Level"}}
        - {name: isRootObservation, in: query, schema: {type: boolean}}
        - {name: fromStartTime, in: query, description: Inclusive., schema: {$ref: "#/components/schemas/Moment"}}
        - {name: toStartTime, in: query, description: Exclusive., schema: {$ref: "#/components/schemas/Moment"}}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/filter"}
      responses:
        "200":
          description: The observations, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Observation"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/observations/{id}:
    get:
      operationId: getObservation
      tags: [Observations]
      summary: Get an observation
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The newest observation with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Observation"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/traces:
    get:
      operationId: listTraces
      tags: [Traces]
      summary: List traces
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/traceFields"}
        - {name: userId, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
        - {name: sessionId, in: query, schema: {type: string}}
        - {name: version, in: query, schema: {type: string}}
        - {name: release, in: query, schema: {type: string}}
        - {$ref: "#/components/parameters/tags"}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/fromTimestamp"}
        - {$ref: "#/components/parameters/toTimestamp"}
        - {$ref: "#/components/parameters/filter"}
        - name: orderBy
          in: query
          description: >-
            One of id, timestamp, name, userId, release, version, public, bookmarked and sessionId, followed by .asc or
            .desc. The default is timestamp.desc.
          schema: {type: string}
      responses:
        "200":
          description: The traces.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/ListedTrace"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteTraces
      tags: [Deletion]
      summary: Delete traces
      description: The body is JSON with the one key traceIds, an array of 1 to 1,000 ids.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [traceIds]
              additionalProperties: false
              properties:
                traceIds: {type: array, items: {type: string}, minItems: 1, maxItems: 1000}
      responses:
        "200":
          description: The request is durable, also if nothing has such an id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/DeletionReceipt"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/traces/{id}:
    get:
      operationId: getTrace
      tags: [Traces]
      summary: Get a trace with its observations and scores
      parameters:
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/traceFields"}
      responses:
        "200":
          description: The trace.
          content:
            application/json: {schema: {$ref: "#/components/schemas/WholeTrace"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteTrace
      tags: [Deletion]
      summary: Delete a trace with its observations, scores and media
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The request is durable, also if nothing has such an id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/DeletionReceipt"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/sessions:
    get:
      operationId: listSessions
      tags: [Traces]
      summary: List sessions
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/fromTimestamp"}
        - {$ref: "#/components/parameters/toTimestamp"}
        - {$ref: "#/components/parameters/filter"}
      responses:
        "200":
          description: The sessions, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/sessions/{id}:
    get:
      operationId: getSession
      tags: [Traces]
      summary: Get a session with its traces
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The session.
          content:
            application/json:
              schema:
                allOf:
                  - {$ref: "#/components/schemas/Session"}
                  - type: object
                    required: [traces]
                    properties:
                      traces: {type: array, items: {$ref: "#/components/schemas/Trace"}, description: Oldest first.}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/v3/scores:
    get:
      operationId: listScores
      tags: [Scores]
      summary: List scores
      description: An unknown parameter is refused. Give at most one of traceId, sessionId and experimentId.
      parameters:
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/cursor"}
        - name: fields
          in: query
          description: >-
            Groups of fields, with commas between them: core, details, subject, annotation. Core is always there.
          schema: {type: string}
        - name: id
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: name
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: configId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: queueId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: authorUserId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: traceId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: sessionId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: experimentId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: observationId
          in: query
          description: Any of these. It needs traceId.
          schema: {type: array, items: {type: string}}
        - name: value
          in: query
          description: Any of these. It needs one dataType of NUMERIC, BOOLEAN and CATEGORICAL.
          schema: {type: array, items: {type: string}}
        - {name: valueMin, in: query, description: Inclusive. It needs the dataType NUMERIC., schema: {type: number}}
        - {name: valueMax, in: query, description: Inclusive. It needs the dataType NUMERIC., schema: {type: number}}
        - {$ref: "#/components/parameters/source"}
        - {$ref: "#/components/parameters/dataType"}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/fromTimestamp"}
        - {$ref: "#/components/parameters/toTimestamp"}
      responses:
        "200":
          description: The scores, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Score"}}
                  meta:
                    allOf:
                      - {$ref: "#/components/schemas/CursorMeta"}
                      - type: object
                        required: [limit]
                        properties:
                          limit: {type: integer}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/v2/scores:
    get:
      operationId: listScoresV2
      tags: [Scores]
      summary: List scores, in the form of version 2
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
        - {name: name, in: query, schema: {type: string}}
        - {name: configId, in: query, schema: {type: string}}
        - {name: queueId, in: query, schema: {type: string}}
        - {name: traceId, in: query, schema: {type: string}}
        - {name: sessionId, in: query, schema: {type: string}}
        - {name: datasetRunId, in: query, schema: {type: string}}
        - name: scoreIds
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - name: observationId
          in: query
          description: Any of these.
          schema: {type: array, items: {type: string}}
        - {name: value, in: query, schema: {type: number}}
        - name: operator
          in: query
          description: How value is compared. The default is equality.
          schema: {type: string, enum: ["<", ">", "<=", ">=", "!=", "="]}
        - {name: userId, in: query, description: The trace's user., schema: {type: string}}
        - name: traceTags
          in: query
          description: The trace has all of these.
          schema: {type: array, items: {type: string}}
        - {name: fields, in: query, description: "score, or score,trace, which is the default.", schema: {type: string}}
        - {$ref: "#/components/parameters/source"}
        - {$ref: "#/components/parameters/dataType"}
        - {$ref: "#/components/parameters/environment"}
        - {$ref: "#/components/parameters/fromTimestamp"}
        - {$ref: "#/components/parameters/toTimestamp"}
        - {$ref: "#/components/parameters/filter"}
      responses:
        "200":
          description: The scores, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/ListedOlderScore"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/v2/scores/{id}:
    get:
      operationId: getScoreV2
      tags: [Scores]
      summary: Get a score, in the form of version 2
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The score.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OlderScore"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/scores/{id}:
    get:
      operationId: getScoreV1
      tags: [Scores]
      summary: Get a score, in the form of version 1
      description: This version shows only the scores of traces, and no corrections.
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The score.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OlderScore"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteScore
      tags: [Deletion]
      summary: Delete a score
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "202":
          description: The request is durable, also if nothing has such an id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/DeletionReceipt"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/score-configs:
    get:
      operationId: listScoreConfigs
      tags: [Scores]
      summary: List score configs
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: The configs, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/ScoreConfig"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createScoreConfig
      tags: [Scores]
      summary: Create a score config
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, dataType]
              properties:
                name: {type: string}
                dataType: {type: string, enum: [NUMERIC, CATEGORICAL, BOOLEAN, TEXT]}
                minValue: {type: number, nullable: true, description: "Inclusive, and only for NUMERIC."}
                maxValue: {type: number, nullable: true, description: "Inclusive, and only for NUMERIC."}
                categories:
                  type: array
                  items: {$ref: "#/components/schemas/Category"}
                  nullable: true
                  description: Required for CATEGORICAL.
                description: {type: string, nullable: true}
      responses:
        "200":
          description: The config.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ScoreConfig"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/score-configs/{id}:
    get:
      operationId: getScoreConfig
      tags: [Scores]
      summary: Get a score config
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The config.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ScoreConfig"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: updateScoreConfig
      tags: [Scores]
      summary: Change or archive a score config
      description: A field that is left out stays. No stored score changes.
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string}
                isArchived: {type: boolean}
                minValue: {type: number, nullable: true, description: "Inclusive, and only for NUMERIC."}
                maxValue: {type: number, nullable: true, description: "Inclusive, and only for NUMERIC."}
                categories:
                  type: array
                  items: {$ref: "#/components/schemas/Category"}
                  nullable: true
                  description: Required for CATEGORICAL.
                description: {type: string, nullable: true}
      responses:
        "200":
          description: The config.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ScoreConfig"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/models:
    get:
      operationId: listModels
      tags: [Prices]
      summary: List the project's models and the built-in ones
      parameters:
        - {$ref: "#/components/parameters/page"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: The models.
          content:
            application/json:
              schema:
                type: object
                required: [data, meta]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Model"}}
                  meta: {$ref: "#/components/schemas/Paging"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createModel
      tags: [Prices]
      summary: Give a model prices
      description: Give either pricingTiers or the plain prices. Stored calls keep their cost until they are repriced.
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/NewModel"}}
      responses:
        "200":
          description: The model.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Model"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/models/{id}:
    get:
      operationId: getModel
      tags: [Prices]
      summary: Get a model
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The model.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Model"}}
        "404":
          description: The project sees none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteModel
      tags: [Prices]
      summary: Delete one of the project's models
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: It is deleted.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Message"}}
        "404":
          description: The project has none of its own with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/media:
    post:
      operationId: announceMedium
      tags: [Media]
      summary: Announce a file, and get the URL for its bytes
      description: Give either traceId, or datasetId and datasetItemId.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [contentType, contentLength, sha256Hash, field]
              properties:
                contentType: {type: string}
                contentLength: {type: integer, format: int64}
                sha256Hash: {type: string, description: In base64.}
                field: {type: string, enum: [input, output, metadata, expectedOutput]}
                traceId: {type: string, nullable: true}
                observationId: {type: string, nullable: true}
                datasetId: {type: string, nullable: true}
                datasetItemId: {type: string, nullable: true}
      responses:
        "201":
          description: The file is linked to its trace or dataset item.
          content:
            application/json:
              schema:
                type: object
                required: [mediaId, uploadUrl]
                properties:
                  mediaId: {type: string}
                  uploadUrl: {type: string, nullable: true, description: Null if the bytes are not needed.}
        "409":
          description: Another file has this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/media/{id}:
    patch:
      operationId: reportUpload
      tags: [Media]
      summary: Report the end of an upload
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [uploadedAt, uploadHttpStatus]
              properties:
                uploadedAt: {type: string, format: date-time}
                uploadHttpStatus: {type: integer}
                uploadHttpError: {type: string, nullable: true}
                uploadTimeMs: {type: number, nullable: true}
      responses:
        "200":
          description: The stored bytes, if any, have been checked against their hash.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Message"}}
        "404":
          description: No such file was announced.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: getMedium
      tags: [Media]
      summary: Get a file's type, size and URL
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The file.
          content:
            application/json:
              schema:
                type: object
                required: [mediaId, contentType, contentLength, uploadedAt, url, urlExpiry]
                properties:
                  mediaId: {type: string}
                  contentType: {type: string}
                  contentLength: {type: integer, format: int64}
                  uploadedAt: {type: string, format: date-time}
                  url: {type: string, description: It needs no key.}
                  urlExpiry: {type: string, format: date-time}
        "404":
          description: There is no such file, or its bytes have not come.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/media/{id}/content:
    put:
      operationId: uploadMedium
      tags: [Media]
      summary: Upload a file's bytes
      description: >-
        Use the URL that announceMedium gave, whose query is the credential. Such URLs lead here unless they lead to the
        bucket itself. The type, the length and the hash must be as announced.
      security: []
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content:
          "*/*": {schema: {type: string, format: binary}}
      responses:
        "200": {description: The bytes are stored.}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: downloadMedium
      tags: [Media]
      summary: Download a file's bytes
      description: >-
        Use the URL that getMedium gave, whose query is the credential. Such URLs lead here unless they lead to the
        bucket itself.
      security: []
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The bytes.
          content:
            "*/*": {schema: {type: string, format: binary}}
        "206":
          description: The range that was asked for.
          content:
            "*/*": {schema: {type: string, format: binary}}
        "304": {description: The ETag matches.}
        "416":
          description: The range lies outside the file.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Refusal"}
    head:
      operationId: peekAtMedium
      tags: [Media]
      summary: Get the headers of a download
      description: >-
        Use the URL that getMedium gave, whose query is the credential. Such URLs lead here unless they lead to the
        bucket itself.
      security: []
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200": {description: The headers.}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/users/{id}/traces:
    delete:
      operationId: deleteTracesOfUser
      tags: [Deletion]
      summary: Delete all of a user's traces
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "202":
          description: The request is durable, also if nothing has such an id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/DeletionReceipt"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/deletions/{id}:
    get:
      operationId: getDeletion
      tags: [Deletion]
      summary: See how far a deletion has come
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The deletion.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Deletion"}}
        "404":
          description: The project has none with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/projects:
    get:
      operationId: getOwnProject
      tags: [Projects]
      summary: Get the key's project
      description: SDKs check their keys with it.
      responses:
        "200":
          description: A list with the one project.
          content:
            application/json:
              schema:
                type: object
                required: [data]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Project"}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createProject
      tags: [Projects]
      summary: Create a project
      security:
        - {organizationKey: []}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                metadata: {type: object, additionalProperties: true, nullable: true}
                retention:
                  type: integer
                  nullable: true
                  description: Days for which data is kept, from 3 to 36,500. With 0 it is kept for ever.
      responses:
        "200":
          description: The project.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Project"}}
        "409":
          description: Another project of the organisation has this name.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/projects/{id}:
    put:
      operationId: updateProject
      tags: [Projects]
      summary: Rename a project, or set its metadata or retention
      description: A field that is left out stays.
      security:
        - {organizationKey: []}
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string}
                metadata: {type: object, additionalProperties: true, nullable: true}
                retention:
                  type: integer
                  nullable: true
                  description: Days for which data is kept, from 3 to 36,500. With 0 it is kept for ever.
      responses:
        "200":
          description: The project.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Project"}}
        "404":
          description: The organisation has no project with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        "409":
          description: Another project of the organisation has this name.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteProject
      tags: [Projects]
      summary: Delete a project with all its data
      security:
        - {organizationKey: []}
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "202":
          description: Its keys work no more, and its data will be erased.
          content:
            application/json:
              schema:
                allOf:
                  - {$ref: "#/components/schemas/DeletionReceipt"}
                  - type: object
                    required: [success]
                    properties:
                      success: {type: boolean}
        "404":
          description: The organisation has no project with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/projects/{id}/apiKeys:
    get:
      operationId: listProjectKeys
      tags: [Projects]
      summary: List a project's keys
      security:
        - {organizationKey: []}
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The keys.
          content:
            application/json:
              schema:
                type: object
                required: [apiKeys]
                properties:
                  apiKeys: {type: array, items: {$ref: "#/components/schemas/Key"}}
        "404":
          description: The organisation has no project with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createProjectKey
      tags: [Projects]
      summary: Make a key for a project
      security:
        - {organizationKey: []}
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              properties:
                note: {type: string, nullable: true}
                name: {type: string, nullable: true, description: The same as note.}
                expiresAt: {type: string, format: date-time, nullable: true}
                publicKey: {type: string, nullable: true, description: "Give both, or neither to have them made."}
                secretKey: {type: string, nullable: true, description: "Give both, or neither to have them made."}
      responses:
        "200":
          description: The key, which works on every process.
          content:
            application/json:
              schema:
                allOf:
                  - {$ref: "#/components/schemas/Key"}
                  - type: object
                    required: [secretKey]
                    properties:
                      secretKey: {type: string, description: It is shown only this once.}
        "404":
          description: The organisation has no project with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        "409":
          description: The public key has been used before.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/projects/{id}/apiKeys/{keyId}:
    delete:
      operationId: revokeProjectKey
      tags: [Projects]
      summary: Revoke a project's key
      security:
        - {organizationKey: []}
      parameters:
        - {name: id, in: path, required: true, description: Percent-encoded., schema: {type: string}}
        - {name: keyId, in: path, required: true, description: Percent-encoded., schema: {type: string}}
      responses:
        "200":
          description: It is revoked.
          content:
            application/json:
              schema:
                type: object
                required: [success]
                properties:
                  success: {type: boolean}
        "404":
          description: The organisation has no such project, or the project no such key.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/projects/{id}/limits:
    get:
      operationId: getProjectLimits
      tags: [Projects]
      summary: Get a project's throttle and quota
      security:
        - {organizationKey: []}
      parameters:
        - {$ref: "#/components/parameters/id"}
      responses:
        "200":
          description: The limits.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Limits"}}
        "404":
          description: The organisation has no project with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: setProjectLimits
      tags: [Projects]
      summary: Set a project's throttle and quota
      description: Null lifts a limit, and one that is left out stays.
      security:
        - {organizationKey: []}
      parameters:
        - {$ref: "#/components/parameters/id"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                throttle: {type: number, nullable: true, description: Events a second that are stored. The others wait.}
                quota:
                  type: number
                  nullable: true
                  description: Events a second that are accepted. The others are refused.
      responses:
        "200":
          description: The limits.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Limits"}}
        "404":
          description: The organisation has no project with this id.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Error"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/organizations/projects:
    get:
      operationId: listProjects
      tags: [Projects]
      summary: List the organisation's projects
      security:
        - {organizationKey: []}
      responses:
        "200":
          description: The projects.
          content:
            application/json:
              schema:
                type: object
                required: [projects]
                properties:
                  projects: {type: array, items: {$ref: "#/components/schemas/ListedProject"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/organizations/apiKeys:
    get:
      operationId: listOrganizationKeys
      tags: [Projects]
      summary: List the organisation's own keys
      security:
        - {organizationKey: []}
      responses:
        "200":
          description: The keys.
          content:
            application/json:
              schema:
                type: object
                required: [apiKeys]
                properties:
                  apiKeys: {type: array, items: {$ref: "#/components/schemas/Key"}}
        default: {$ref: "#/components/responses/Refusal"}

  /api/public/health:
    get:
      operationId: getHealth
      tags: [Server]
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

  /api/public/ready:
    get:
      operationId: getReadiness
      tags: [Server]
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

  /api/public/openapi.yaml:
    get:
      operationId: getOpenAPI
      tags: [Server]
      summary: Get this file
      security: []
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {schema: {type: object, additionalProperties: true}}

components:
  securitySchemes:
    projectKey:
      type: http
      scheme: basic
      description: A project's public key as the user, and its secret key as the password.
    publicKey:
      type: http
      scheme: bearer
      description: A project's public key alone, with which a browser may send scores.
    organizationKey:
      type: http
      scheme: basic
      description: >-
        An organisation's public key as the user, and its secret key as the password. It reaches only that
        organisation's projects.
  parameters:
    id: {name: id, in: path, required: true, description: Percent-encoded., schema: {type: string}}
    page: {name: page, in: query, schema: {type: integer, minimum: 1, default: 1}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 50}}
    cursor: {name: cursor, in: query, description: meta.cursor of the page before., schema: {type: string}}
    fromTimestamp:
      name: fromTimestamp
      in: query
      description: Inclusive.
      schema: {$ref: "#/components/schemas/Moment"}
    toTimestamp: {name: toTimestamp, in: query, description: Exclusive., schema: {$ref: "#/components/schemas/Moment"}}
    environment:
      name: environment
      in: query
      description: Any of these.
      schema: {type: array, items: {type: string}}
    tags:
      name: tags
      in: query
      description: The trace has all of these.
      schema: {type: array, items: {type: string}}
    source:
      name: source
      in: query
      description: Any of these.
      schema: {type: array, items: {$ref: "#/components/schemas/ScoreSource"}}
    dataType:
      name: dataType
      in: query
      description: Any of these.
      schema: {type: array, items: {$ref: "#/components/schemas/ScoreType"}}
    traceFields:
      name: fields
      in: query
      description: >-
        Groups of fields, with commas between them: core, io, scores, observations, metrics. The default is all.
      schema: {type: string}
    filter:
      name: filter
      in: query
      description: All the conditions must hold. One on a column replaces the plain parameters on that column.
      content:
        application/json:
          schema: {type: array, items: {$ref: "#/components/schemas/Condition"}, maxItems: 50}
    ContentEncoding:
      name: Content-Encoding
      in: header
      description: How the body is compressed, such as gzip.
      schema: {type: string}
    IngestionVersion:
      name: x-langfuse-ingestion-version
      in: header
      description: "4 says that each span carries its trace's fields."
      schema: {type: string}
  responses:
    Refusal:
      description: |
        | Status | Cause |
        |---|---|
        | 400 | A parameter or the body is wrong |
        | 401 | The key is missing or wrong |
        | 403 | This kind of key may not do that |
        | 404, 405 | There is no such thing, or the route belongs to another role or to Langfuse |
        | 408 | The body came too slowly |
        | 413, 415 | The body is too large, or compressed in an unknown way |
        | 422 | A read has reached its limit of time, memory or size |
        | 429 | A quota or a limit on requests is reached. Send the request again |
        | 503 | A server behind Tracefold does not answer, or the process is full. Send the request again |
      headers:
        Retry-After: {description: "Seconds to wait, with 429 and 503.", schema: {type: integer}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    ExportRefusal:
      description: As Refusal. A request in protobuf gets a google.rpc.Status.
      headers:
        Retry-After: {description: "Seconds to wait, with 429 and 503.", schema: {type: integer}}
      content:
        application/x-protobuf: {schema: {type: string, format: binary}}
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
  schemas:
    Error:
      type: object
      required: [message, error]
      properties:
        message: {type: string, description: "The cause, for a person."}
        error:
          anyOf:
            - {type: string}
            - {type: array, items: {$ref: "#/components/schemas/Issue"}}
          description: The error's name, or the fields that are wrong.
    Issue:
      type: object
      required: [code, path, message]
      properties:
        code: {type: string}
        path: {type: array, items: {type: string}, description: The keys that lead to the field.}
        message: {type: string}
    Message:
      type: object
      required: [message]
      properties:
        message: {type: string}
    Paging:
      type: object
      required: [page, limit, totalItems, totalPages]
      properties:
        page: {type: integer}
        limit: {type: integer}
        totalItems: {type: integer}
        totalPages: {type: integer}
    CursorMeta:
      type: object
      properties:
        cursor: {type: string, description: "It asks for the next page, and is absent on the last."}
    Moment:
      type: string
      description: >-
        A time in ISO 8601 with its zone, a date for its midnight in UTC, now, or a duration such as 2h for so long ago.
    ObservationType:
      type: string
      enum: [SPAN, GENERATION, EVENT, AGENT, TOOL, CHAIN, RETRIEVER, EVALUATOR, EMBEDDING, GUARDRAIL]
    Level: {type: string, enum: [DEBUG, DEFAULT, WARNING, ERROR]}
    ScoreType: {type: string, enum: [NUMERIC, BOOLEAN, CATEGORICAL, TEXT, CORRECTION]}
    ScoreSource: {type: string, enum: [API, EVAL, ANNOTATION]}
    Condition:
      type: object
      required: [type, column, operator]
      properties:
        type:
          type: string
          enum:
            [string, stringOptions, categoryOptions, arrayOptions, stringObject, number, numberObject, datetime,
             boolean, booleanObject, "null", positionInTrace]
        column: {type: string, description: A refusal of an unknown column lists the known ones.}
        operator:
          type: string
          enum:
            ["=", "<>", "<", "<=", ">", ">=", contains, does not contain, starts with, ends with, matches, any of,
             none of, all of, is null, is not null]
        key: {type: string, description: "The dotted name in the metadata, or the name of a score."}
        value: {nullable: true}
    ExportRequest:
      type: object
      additionalProperties: true
      description: The signal's export request, in OTLP's JSON encoding.
    ExportResponse:
      type: object
      properties:
        partialSuccess:
          type: object
          properties:
            rejectedSpans:
              anyOf: [{type: string}, {type: integer, format: int64}]
            rejectedLogRecords:
              anyOf: [{type: string}, {type: integer, format: int64}]
            errorMessage: {type: string}
    Event:
      type: object
      required: [id, type, timestamp, body]
      properties:
        id: {type: string, description: It names the event in the answer.}
        type:
          type: string
          enum:
            [trace-create, event-create, span-create, span-update, generation-create, generation-update, agent-create,
             tool-create, chain-create, retriever-create, evaluator-create, embedding-create, guardrail-create,
             observation-create, observation-update, score-create, sdk-log]
        timestamp:
          type: string
          format: date-time
          description: The events of one entity are merged in the order of this time.
        body:
          anyOf:
            - {$ref: "#/components/schemas/TraceBody"}
            - {$ref: "#/components/schemas/ObservationBody"}
            - {$ref: "#/components/schemas/NewScore"}
            - {$ref: "#/components/schemas/LogBody"}
          description: The type says which.
        metadata: {nullable: true, description: It is not stored.}
    TraceBody:
      type: object
      properties:
        id: {type: string, nullable: true}
        name: {type: string, nullable: true}
        userId: {type: string, nullable: true}
        sessionId: {type: string, nullable: true}
        release: {type: string, nullable: true}
        version: {type: string, nullable: true}
        environment: {type: string, nullable: true}
        timestamp: {type: string, format: date-time, nullable: true}
        public: {type: boolean, nullable: true}
        tags: {type: array, items: {type: string}, nullable: true}
        input: {nullable: true}
        output: {nullable: true}
        metadata: {nullable: true}
    ObservationBody:
      type: object
      properties:
        id:
          type: string
          nullable: true
          description: Required, except in observation-create and observation-update.
        type:
          type: string
          enum: [SPAN, GENERATION, EVENT]
          description: Required in observation-create and observation-update.
        traceId: {type: string, nullable: true}
        parentObservationId: {type: string, nullable: true}
        name: {type: string, nullable: true}
        statusMessage: {type: string, nullable: true}
        version: {type: string, nullable: true}
        environment: {type: string, nullable: true}
        model: {type: string, nullable: true}
        promptName: {type: string, nullable: true}
        startTime: {type: string, format: date-time, nullable: true}
        endTime: {type: string, format: date-time, nullable: true}
        completionStartTime: {type: string, format: date-time, nullable: true}
        level: {type: string, enum: [DEBUG, DEFAULT, WARNING, ERROR, null], nullable: true}
        input: {nullable: true}
        output: {nullable: true}
        metadata: {nullable: true}
        modelParameters: {type: object, additionalProperties: true, nullable: true}
        usage:
          type: object
          additionalProperties: true
          nullable: true
          description: A provider's usage object, or input, output and total.
        usageDetails:
          type: object
          additionalProperties: true
          nullable: true
          description: Counts by name, or OpenAI's usage object.
        costDetails:
          type: object
          additionalProperties: {type: number}
          nullable: true
          description: US dollars by name.
        promptVersion: {type: integer, nullable: true}
    LogBody:
      type: object
      required: [log]
      properties:
        log: {nullable: true}
    NewScore:
      description: It has exactly one of traceId, sessionId and datasetRunId. An observationId needs traceId.
      type: object
      required: [name, value]
      properties:
        name: {type: string}
        value:
          anyOf: [{type: number}, {type: string}]
          description: A number for NUMERIC, 0 or 1 for BOOLEAN, and otherwise a string.
        id: {type: string, nullable: true, description: A score that is sent again under its id is replaced.}
        traceId: {type: string, nullable: true}
        sessionId: {type: string, nullable: true}
        datasetRunId: {type: string, nullable: true}
        observationId: {type: string, nullable: true}
        configId: {type: string, nullable: true}
        queueId: {type: string, nullable: true}
        comment: {type: string, nullable: true}
        environment: {type: string, nullable: true}
        executionTraceId: {type: string, nullable: true}
        dataType: {$ref: "#/components/schemas/ScoreType"}
        source: {$ref: "#/components/schemas/ScoreSource"}
        metadata: {nullable: true}
        timestamp: {type: string, format: date-time}
    EventOutcome:
      type: object
      required: [id, status]
      properties:
        id: {type: string, description: The event's.}
        status: {type: integer, description: "201 for an event that is durable."}
        message: {type: string}
        error: {type: string}
    RunItem:
      type: object
      required: [id, datasetRunId, datasetRunName, datasetItemId, traceId, observationId, createdAt, updatedAt]
      properties:
        id: {type: string}
        datasetRunId: {type: string}
        datasetRunName: {type: string}
        datasetItemId: {type: string}
        traceId: {type: string}
        observationId: {type: string, nullable: true}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
    MetricsQuery:
      type: object
      required: [view, metrics, fromTimestamp, toTimestamp]
      properties:
        view: {type: string, enum: [observations, scores-numeric, scores-boolean, scores-categorical]}
        metrics:
          type: array
          items: {$ref: "#/components/schemas/Metric"}
          description: An empty list gives the one column count.
        fromTimestamp: {type: string, description: A time as the parameters of lists take it. Both ends are inclusive.}
        toTimestamp: {type: string, description: A time as the parameters of lists take it. Both ends are inclusive.}
        dimensions: {type: array, items: {$ref: "#/components/schemas/Dimension"}, nullable: true}
        timeDimension:
          type: object
          allOf: [{$ref: "#/components/schemas/TimeDimension"}]
          nullable: true
        filters:
          type: array
          items: {$ref: "#/components/schemas/Condition"}
          nullable: true
          description: On any dimension without a key, on metadata, or on start_time or timestamp.
        orderBy:
          type: array
          items: {$ref: "#/components/schemas/Ordering"}
          nullable: true
          description: An order by a metric is a ranking, and has no cursor.
        config: {$ref: "#/components/schemas/MetricsConfig"}
        cursor: {type: string, nullable: true, description: meta.cursor of the page before.}
    Metric:
      description: It gives the column <aggregation>_<measure>.
      type: object
      required: [measure, aggregation]
      properties:
        measure:
          type: string
          description: Such as count, totalCost, totalTokens, latency or value. A refusal lists the view's measures.
        aggregation: {type: string, enum: [sum, avg, count, uniq, min, max, p50, p75, p90, p95, p99, histogram]}
    Dimension:
      type: object
      required: [field]
      properties:
        field:
          type: string
          description: >-
            Such as userId, sessionId, providedModelName, metadata.KEY or traceMetadata.KEY. A refusal lists the view's
            dimensions.
        key: {type: string, description: "The KEY, if the field is just metadata or traceMetadata."}
    TimeDimension:
      description: It gives the column time_dimension, in UTC. A week begins on Monday.
      type: object
      required: [granularity]
      properties:
        granularity: {type: string, enum: [auto, minute, hour, day, week, month]}
    Ordering:
      type: object
      required: [field, direction]
      properties:
        field: {type: string, description: A column of the answer.}
        direction: {type: string, enum: [asc, desc]}
    MetricsConfig:
      type: object
      properties:
        row_limit: {type: integer, minimum: 1, maximum: 500000, description: The rows of a page.}
        bins: {type: integer, minimum: 1, maximum: 100, default: 10, description: Those of a histogram.}
    Metrics:
      type: object
      required: [data, meta]
      properties:
        data:
          type: array
          items: {type: object, additionalProperties: true}
          description: Each row has a key for each dimension and metric. A cost has all its digits.
        meta:
          type: object
          required: [hasMore]
          properties:
            hasMore: {type: boolean, description: Whether row_limit has left groups out.}
            cursor:
              type: string
              description: It asks for the next page. It is absent on the last, and in a ranking.
    DailyMetrics:
      type: object
      required: [date, countTraces, countObservations, totalCost, usage]
      properties:
        date: {type: string, format: date}
        countTraces: {type: integer, format: int64}
        countObservations: {type: integer, format: int64}
        totalCost: {type: number, description: US dollars.}
        usage: {type: array, items: {$ref: "#/components/schemas/ModelUsage"}}
    ModelUsage:
      type: object
      required: [model, inputUsage, outputUsage, totalUsage, countTraces, countObservations, totalCost]
      properties:
        model: {type: string, nullable: true, description: Null for the observations that name none.}
        inputUsage: {type: integer, format: int64}
        outputUsage: {type: integer, format: int64}
        totalUsage: {type: integer, format: int64}
        countTraces: {type: integer, format: int64, description: The traces with such an observation on this day.}
        countObservations: {type: integer, format: int64}
        totalCost: {type: number, description: US dollars.}
    Span:
      type: object
      required:
        [id, traceId, projectId, parentObservationId, type, startTime, endTime, latency, timeToFirstToken, modelId,
         inputPrice, outputPrice, totalPrice]
      properties:
        id: {type: string}
        traceId: {type: string}
        projectId: {type: string}
        parentObservationId: {type: string, nullable: true}
        type: {$ref: "#/components/schemas/ObservationType"}
        startTime: {type: string, format: date-time}
        endTime: {type: string, format: date-time, nullable: true}
        latency: {type: number, nullable: true, description: Seconds.}
        timeToFirstToken: {type: number, nullable: true, description: Seconds. It needs the group time or metrics.}
        modelId: {type: string, nullable: true, description: It needs the group model.}
        inputPrice:
          type: string
          nullable: true
          description: US dollars for one unit, as a decimal. It needs the group model.
        outputPrice:
          type: string
          nullable: true
          description: US dollars for one unit, as a decimal. It needs the group model.
        totalPrice:
          type: string
          nullable: true
          description: US dollars for one unit, as a decimal. It needs the group model.
        name: {type: string, description: Group basic.}
        statusMessage: {type: string, description: Group basic.}
        version: {type: string, description: Group basic.}
        environment: {type: string, description: Group basic.}
        userId: {type: string, description: Group basic.}
        sessionId: {type: string, description: Group basic.}
        level: {$ref: "#/components/schemas/Level"}
        bookmarked: {type: boolean, description: Group basic.}
        public: {type: boolean, description: Group basic.}
        isRootObservation: {type: boolean, description: Group basic.}
        completionStartTime: {type: string, format: date-time, nullable: true, description: Group time.}
        createdAt: {type: string, format: date-time, description: Group time.}
        updatedAt: {type: string, format: date-time, description: Group time.}
        input: {type: string, nullable: true, description: Group io. The text as it is stored.}
        output: {type: string, nullable: true, description: Group io. The text as it is stored.}
        metadata:
          type: object
          additionalProperties: true
          description: Group metadata. Nested keys are joined by dots.
        model: {type: string, description: Group model.}
        providedModelName: {type: string, description: Group model.}
        internalModelId: {type: string, description: Group model.}
        modelParameters: {nullable: true, description: Group model.}
        usageDetails: {type: object, additionalProperties: {type: number}, description: Group usage.}
        costDetails: {type: object, additionalProperties: {type: number}, description: Group usage. US dollars.}
        inputUsage: {type: number, description: Group usage.}
        outputUsage: {type: number, description: Group usage.}
        totalUsage: {type: number, description: Group usage.}
        totalCost: {type: number, description: Group usage.}
        inputCost: {type: number, nullable: true, description: Group usage.}
        outputCost: {type: number, nullable: true, description: Group usage.}
        usagePricingTierId: {type: string, nullable: true, description: Group usage.}
        usagePricingTierName: {type: string, nullable: true, description: Group usage.}
        promptId: {type: string, description: Group prompt.}
        promptName: {type: string, description: Group prompt.}
        promptVersion: {type: integer, nullable: true, description: Group prompt.}
        tags: {type: array, items: {type: string}, description: Group trace_context.}
        release: {type: string, description: Group trace_context.}
        traceName: {type: string, nullable: true, description: Group trace_context.}
    Observation:
      type: object
      required:
        [id, traceId, projectId, environment, parentObservationId, name, version, statusMessage, type, level, startTime,
         createdAt, updatedAt, endTime, completionStartTime, latency, timeToFirstToken, input, output, modelParameters,
         metadata, model, modelId, promptId, promptName, promptVersion, inputPrice, outputPrice, totalPrice,
         usageDetails, usage, unit, promptTokens, completionTokens, totalTokens, usagePricingTierId,
         usagePricingTierName, costDetails, calculatedInputCost, calculatedOutputCost, calculatedTotalCost]
      properties:
        id: {type: string}
        traceId: {type: string}
        projectId: {type: string}
        environment: {type: string}
        parentObservationId: {type: string, nullable: true}
        name: {type: string, nullable: true}
        version: {type: string, nullable: true}
        statusMessage: {type: string, nullable: true}
        type: {$ref: "#/components/schemas/ObservationType"}
        level: {$ref: "#/components/schemas/Level"}
        startTime: {type: string, format: date-time}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
        endTime: {type: string, format: date-time, nullable: true}
        completionStartTime: {type: string, format: date-time, nullable: true}
        latency: {type: number, nullable: true, description: Seconds.}
        timeToFirstToken: {type: number, nullable: true, description: Seconds.}
        input: {nullable: true, description: "Parsed, if the stored text is JSON."}
        output: {nullable: true, description: "Parsed, if the stored text is JSON."}
        modelParameters: {nullable: true, description: "Parsed, if the stored text is JSON."}
        metadata: {type: object, additionalProperties: true}
        model: {type: string, nullable: true}
        modelId: {type: string, nullable: true}
        promptId: {type: string, nullable: true}
        promptName: {type: string, nullable: true}
        promptVersion: {type: integer, nullable: true}
        inputPrice: {type: number, nullable: true, description: US dollars for one unit.}
        outputPrice: {type: number, nullable: true, description: US dollars for one unit.}
        totalPrice: {type: number, nullable: true, description: US dollars for one unit.}
        usageDetails: {type: object, additionalProperties: {type: number}}
        usage: {$ref: "#/components/schemas/Usage"}
        unit: {type: string, enum: [TOKENS]}
        promptTokens: {type: number}
        completionTokens: {type: number}
        totalTokens: {type: number}
        usagePricingTierId: {type: string, nullable: true}
        usagePricingTierName: {type: string, nullable: true}
        costDetails: {type: object, additionalProperties: {type: number}, description: US dollars.}
        calculatedInputCost: {type: number, nullable: true}
        calculatedOutputCost: {type: number, nullable: true}
        calculatedTotalCost: {type: number}
    Usage:
      type: object
      required: [input, output, total, unit]
      properties:
        input: {type: number}
        output: {type: number}
        total: {type: number}
        unit: {type: string, enum: [TOKENS]}
    Trace:
      type: object
      required:
        [id, projectId, environment, timestamp, createdAt, updatedAt, name, userId, sessionId, release, version, tags,
         public, bookmarked, input, output, metadata, externalId]
      properties:
        id: {type: string}
        projectId: {type: string}
        environment: {type: string}
        timestamp: {type: string, format: date-time}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
        name: {type: string, nullable: true}
        userId: {type: string, nullable: true}
        sessionId: {type: string, nullable: true}
        release: {type: string, nullable: true}
        version: {type: string, nullable: true}
        tags: {type: array, items: {type: string}}
        public: {type: boolean}
        bookmarked: {type: boolean}
        input: {nullable: true, description: "Parsed, if the stored text is JSON."}
        output: {nullable: true, description: "Parsed, if the stored text is JSON."}
        metadata: {type: object, additionalProperties: true}
        externalId: {type: string, nullable: true, description: Always null.}
    TraceTotals:
      type: object
      required: [htmlPath, latency, totalCost]
      properties:
        htmlPath: {type: string, description: The trace's page in Langfuse's UI.}
        latency: {type: number, description: "Seconds, or -1 without the group metrics."}
        totalCost: {type: number, description: "US dollars, or -1 without the group metrics."}
    ListedTrace:
      allOf:
        - {$ref: "#/components/schemas/Trace"}
        - {$ref: "#/components/schemas/TraceTotals"}
        - type: object
          required: [observations, scores]
          properties:
            observations: {type: array, items: {type: string}, description: Their ids.}
            scores: {type: array, items: {type: string}, description: Their ids.}
    WholeTrace:
      allOf:
        - {$ref: "#/components/schemas/Trace"}
        - {$ref: "#/components/schemas/TraceTotals"}
        - type: object
          required: [observations, scores]
          properties:
            observations: {type: array, items: {$ref: "#/components/schemas/Observation"}}
            scores: {type: array, items: {$ref: "#/components/schemas/OlderScore"}}
    Session:
      type: object
      required: [id, projectId, environment, createdAt]
      properties:
        id: {type: string}
        projectId: {type: string}
        environment: {type: string}
        createdAt: {type: string, format: date-time, description: The start of its first span.}
    ScoreCore:
      type: object
      required: [id, projectId, name, environment, dataType, source, timestamp, createdAt, updatedAt]
      properties:
        id: {type: string}
        projectId: {type: string}
        name: {type: string}
        environment: {type: string}
        dataType: {$ref: "#/components/schemas/ScoreType"}
        source: {$ref: "#/components/schemas/ScoreSource"}
        timestamp: {type: string, format: date-time}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
    Score:
      allOf:
        - {$ref: "#/components/schemas/ScoreCore"}
        - type: object
          required: [value]
          properties:
            value:
              anyOf: [{type: number}, {type: boolean}, {type: string}]
              description: A number for NUMERIC, a boolean for BOOLEAN, and otherwise a string.
            comment: {type: string, nullable: true, description: Group details.}
            configId: {type: string, nullable: true, description: Group details.}
            metadata: {type: object, additionalProperties: true, description: Group details.}
            authorUserId: {type: string, nullable: true, description: Group annotation.}
            queueId: {type: string, nullable: true, description: Group annotation.}
            subject: {$ref: "#/components/schemas/ScoreSubject"}
    ScoreSubject:
      type: object
      required: [kind, id]
      properties:
        kind: {type: string, enum: [trace, observation, session, experiment]}
        id: {type: string}
        traceId: {type: string, description: An observation's trace.}
    OlderScore:
      allOf:
        - {$ref: "#/components/schemas/ScoreCore"}
        - type: object
          required:
            [stringValue, traceId, observationId, sessionId, datasetRunId, executionTraceId, configId, queueId,
             authorUserId, comment, metadata]
          properties:
            value: {type: number, description: Absent for TEXT.}
            stringValue: {type: string, nullable: true, description: Null for NUMERIC.}
            traceId: {type: string, nullable: true}
            observationId: {type: string, nullable: true}
            sessionId: {type: string, nullable: true}
            datasetRunId: {type: string, nullable: true}
            executionTraceId: {type: string, nullable: true}
            configId: {type: string, nullable: true}
            queueId: {type: string, nullable: true}
            authorUserId: {type: string, nullable: true}
            comment: {type: string, nullable: true}
            metadata: {type: object, additionalProperties: true}
    ListedOlderScore:
      allOf:
        - {$ref: "#/components/schemas/OlderScore"}
        - type: object
          properties:
            trace:
              type: object
              allOf: [{$ref: "#/components/schemas/ScoredTrace"}]
              nullable: true
              description: Null if the score has no trace that is stored.
    ScoredTrace:
      type: object
      required: [userId, sessionId, tags, environment]
      properties:
        userId: {type: string, nullable: true}
        sessionId: {type: string, nullable: true}
        tags: {type: array, items: {type: string}}
        environment: {type: string}
    ScoreConfig:
      type: object
      required:
        [id, projectId, name, dataType, isArchived, minValue, maxValue, categories, description, createdAt, updatedAt]
      properties:
        id: {type: string}
        projectId: {type: string}
        name: {type: string}
        dataType: {type: string, enum: [NUMERIC, CATEGORICAL, BOOLEAN, TEXT]}
        isArchived: {type: boolean}
        minValue: {type: number, nullable: true}
        maxValue: {type: number, nullable: true}
        categories: {type: array, items: {$ref: "#/components/schemas/Category"}, nullable: true}
        description: {type: string, nullable: true}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
    Category:
      type: object
      required: [label, value]
      properties:
        label: {type: string}
        value: {type: number}
    NewModel:
      type: object
      required: [modelName, matchPattern]
      properties:
        modelName: {type: string, description: A label.}
        matchPattern: {type: string, description: The regular expression for the model names that it prices.}
        startDate:
          type: string
          format: date-time
          nullable: true
          description: It prices no call that started earlier.
        unit: {type: string, nullable: true, description: A label.}
        inputPrice: {type: number, nullable: true, description: US dollars for one unit.}
        outputPrice: {type: number, nullable: true, description: US dollars for one unit.}
        totalPrice: {type: number, nullable: true, description: In place of inputPrice and outputPrice.}
        pricingTiers: {type: array, items: {$ref: "#/components/schemas/NewTier"}, nullable: true}
        tokenizerId: {type: string, nullable: true, description: It counts the tokens of a call that reports no usage.}
        tokenizerConfig: {nullable: true}
    NewTier:
      type: object
      required: [name, priority, conditions, prices]
      properties:
        name: {type: string}
        isDefault: {type: boolean}
        priority: {type: integer, description: The matching tier with the lowest number wins. The default tier has 0.}
        conditions:
          type: array
          items: {$ref: "#/components/schemas/TierCondition"}
          description: All must hold. The default tier has none.
        prices:
          type: object
          additionalProperties: {type: number}
          description: US dollars for one unit, by usage key.
    Tier:
      allOf:
        - {$ref: "#/components/schemas/NewTier"}
        - type: object
          required: [id]
          properties:
            id: {type: string}
    TierCondition:
      description: It has either usageDetailPattern and value, or source, key and values.
      type: object
      required: [operator]
      properties:
        operator: {type: string, description: "gt, gte, lt, lte, eq or neq for a value, and in for values."}
        usageDetailPattern:
          type: string
          description: The usage keys that it matches are added up, and compared with value.
        caseSensitive: {type: boolean}
        value: {type: number}
        source: {type: string, description: "Where key is looked up: model_parameters or metadata."}
        key: {type: string}
        values: {type: array, items: {type: string}}
    Model:
      type: object
      required:
        [id, modelName, matchPattern, startDate, unit, tokenizerId, tokenizerConfig, createdAt, isLangfuseManaged,
         scope, inputPrice, outputPrice, totalPrice, prices, pricingTiers]
      properties:
        id: {type: string}
        modelName: {type: string}
        matchPattern: {type: string}
        startDate: {type: string, format: date-time, nullable: true}
        unit: {type: string, nullable: true}
        tokenizerId: {type: string, nullable: true}
        tokenizerConfig: {nullable: true}
        createdAt: {type: string, format: date-time}
        isLangfuseManaged: {type: boolean, description: Whether every project has it.}
        scope: {type: string, enum: [PROJECT, LANGFUSE]}
        inputPrice: {type: number, nullable: true, description: Of the default tier.}
        outputPrice: {type: number, nullable: true, description: Of the default tier.}
        totalPrice: {type: number, nullable: true, description: Of the default tier.}
        prices:
          type: object
          additionalProperties: {$ref: "#/components/schemas/Price"}
          description: Of the default tier, by usage key.
        pricingTiers: {type: array, items: {$ref: "#/components/schemas/Tier"}}
    Price:
      type: object
      required: [price]
      properties:
        price: {type: number, description: US dollars for one unit.}
    DeletionReceipt:
      type: object
      required: [message, deletionId]
      properties:
        message: {type: string}
        deletionId: {type: string, description: It names the request in getDeletion.}
    Deletion:
      type: object
      required:
        [id, state, receivedAt, removedAt, checkedAt, erasedAt, matched, rowsRemoved, rawBytesErased, unsearchedObjects,
         failedAttempts]
      properties:
        id: {type: string}
        state:
          type: string
          enum: [accepted, removed, checked, erased, failing]
          description: >-
            It is removed once the rows are gone, checked once none can still arrive, and erased once a search finds
            none of the bytes.
        receivedAt: {type: string, format: date-time, nullable: true}
        removedAt: {type: string, format: date-time, nullable: true}
        checkedAt: {type: string, format: date-time, nullable: true}
        erasedAt: {type: string, format: date-time, nullable: true}
        matched: {$ref: "#/components/schemas/DeletionMatches"}
        rowsRemoved: {type: integer, format: int64, description: Every version in every table.}
        rawBytesErased: {type: integer, format: int64}
        unsearchedObjects: {type: integer, format: int64}
        failedAttempts: {type: integer, format: int64}
    DeletionMatches:
      type: object
      required: [traces, scores, sessions, sharedSessions]
      properties:
        traces: {type: integer}
        scores: {type: integer}
        sessions: {type: integer, description: "The user's own, whose scores are deleted."}
        sharedSessions: {type: integer, description: "Those with other users' traces, which keep their scores."}
    Project:
      type: object
      required: [id, name, organization, metadata]
      properties:
        id: {type: string}
        name: {type: string}
        organization: {$ref: "#/components/schemas/Organization"}
        metadata: {type: object, additionalProperties: true}
        retentionDays: {type: integer, description: Absent if the data is kept for ever.}
    Organization:
      type: object
      required: [id, name]
      properties:
        id: {type: string}
        name: {type: string}
    ListedProject:
      allOf:
        - {$ref: "#/components/schemas/Project"}
        - type: object
          required: [createdAt, updatedAt]
          properties:
            createdAt: {type: string, format: date-time}
            updatedAt: {type: string, format: date-time}
    Key:
      type: object
      required: [id, publicKey, displaySecretKey, createdAt, expiresAt, lastUsedAt, note, name]
      properties:
        id: {type: string, description: The same as publicKey.}
        publicKey: {type: string}
        displaySecretKey: {type: string, description: Enough of the secret key to recognise it.}
        createdAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time, nullable: true}
        lastUsedAt: {type: string, format: date-time, nullable: true}
        note: {type: string, nullable: true}
        name: {type: string, nullable: true, description: The same as note.}
    Limits:
      type: object
      required: [projectId, throttle, quota]
      properties:
        projectId: {type: string}
        throttle: {type: number, nullable: true, description: Events a second that are stored. The others wait.}
        quota: {type: number, nullable: true, description: Events a second that are accepted. The others are refused.}
    Health:
      type: object
      required: [status, version, oldestUnstoredEventSeconds, oldestUnpropagatedEventSeconds]
      properties:
        status: {type: string, description: "OK, or what has failed."}
        version: {type: string}
        oldestUnstoredEventSeconds: {type: number, nullable: true, description: Null if Kafka cannot tell.}
        oldestUnpropagatedEventSeconds: {type: number, nullable: true, description: Null if Kafka cannot tell.}
        damagedParts: {type: integer}
    Readiness:
      type: object
      required: [status, version]
      properties:
        status: {type: string}
        version: {type: string}
