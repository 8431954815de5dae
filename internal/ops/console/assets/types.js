// The server's answers. Times are in RFC 3339.

/**
 * @typedef {object} Overview
 * @property {string} at
 * @property {{name: string, version: string, roles: string[]}[]} workers
 * @property {Rates & {workers: number}} api
 * @property {Stage[]} stages
 * @property {Activity[]} tenants
 * @property {Partition[]} partitions
 * @property {number} heldRecords
 * @property {{message: string}[]} gaps the open ones
 * @property {{stage: string, cause: string, message: string, lastError?: string} | null} diagnosis
 * @property {Unpriced | null} unpriced null until a processor has looked
 * @property {Record<string, number>} deadLetters open ones, by stage
 * @property {number} layout the partitions that keys are spread over
 * @property {boolean} unused whether no event has ever been accepted
 */

/** @typedef {{acceptedPerSecond: number, refusedPerSecond: number, refusedRequestsPerSecond: number}} Rates */
/** @typedef {{name: string, recordsPerSecond: number, lagRecords: number, lagSeconds: number}} Sample */
/** @typedef {{at: string, api: Rates, stages: Sample[]}} Point */
/** @typedef {{state: string, lastError?: string, lastErrorAt?: string}} Condition */
/** @typedef {Condition & {worker: string, partitions: number[], recordsPerSecond: number}} Member */
/** @typedef {Sample & Condition & {members: Member[]}} Stage */
/** @typedef {{lane: string, partition: number, owner: string, recordsPerSecond: number, lagRecords: number}} Partition */

/**
 * @typedef {object} Activity
 * @property {string} projectId
 * @property {string} name
 * @property {number} eventsPerSecond
 * @property {number} bytesPerSecond
 * @property {number} refusedPerSecond
 * @property {number} backlogBytes
 * @property {string} lane
 * @property {string} [reason]
 * @property {{cores: number, memoryBytesPerSecond: number, partsPerSecond: number}} cost
 * @property {{lane?: string, paused?: boolean, throttle?: number, quota?: number}} orders
 */

/**
 * @typedef {object} Unpriced
 * @property {string} [checkedAt] absent until the tables could be read
 * @property {string} [since]
 * @property {string} [error] why the latest attempt to read them failed
 * @property {UnpricedModel[]} models
 * @property {number} omittedModels
 * @property {number} omittedCalls
 */

/**
 * @typedef {object} UnpricedModel
 * @property {string} projectId
 * @property {string} projectName
 * @property {string} model
 * @property {string} cause
 * @property {number} calls
 * @property {string} lastStartTime
 * @property {string} advice
 * @property {string[]} commands
 */

/** @typedef {{projectId: string, name: string, pinned: string, paused: boolean, throttle: number, quota: number}} Tenant */
/** @typedef {{topic: string, partition: number, start: number, offset: number, end: number}} Offset */
/** @typedef {{topic: string, partition: number, from: number, to: number}} Move */
/** @typedef {{moves: Move[], repeated: number, skipped: number, warnings: string[]}} Plan */

/**
 * @typedef {object} Letter
 * @property {number} id
 * @property {string} at
 * @property {string} stage
 * @property {string} cause
 * @property {string} projectId
 * @property {string} projectName
 * @property {string} kind
 * @property {string} entityId
 * @property {number} events
 */

/**
 * @typedef {object} TraceTotals
 * @property {string} id
 * @property {string} name
 * @property {string} timestamp
 * @property {string} level
 * @property {string[]} tags
 * @property {string} userId
 * @property {string} sessionId
 * @property {string} environment
 * @property {string} release
 * @property {string} version
 * @property {number} spans
 * @property {number} latency in seconds
 * @property {number} tokens
 * @property {number} cost
 */

/** @typedef {TraceTotals & {input: string}} TraceRow */
/** @typedef {{usageDetails: Record<string, number>, costDetails: Record<string, number>}} Usage */
/** @typedef {TraceTotals & Usage & {revision: string, scores: Score[]}} Trace */
/** @typedef {{id: string, name: string, value?: number, stringValue: string | null, comment: string | null}} Score */
/** @typedef {{input: string, output: string, metadata: object}} Content */
/** @typedef {{id: string, revision: string}} SpanRevision */
/** @typedef {SpanRevision & {span: Span & Usage, scores: Score[], before: SpanRevision | null}} SpanFacts */

/**
 * @typedef {object} TreeSpan
 * @property {string} id
 * @property {string} parent
 * @property {string} name
 * @property {string} type
 * @property {string} level
 * @property {string} [model]
 * @property {number} start in microseconds, as is the duration
 * @property {number | null} duration
 */

/**
 * @typedef {object} Span
 * @property {string} id
 * @property {string | null} name
 * @property {string} type
 * @property {string} level
 * @property {string | null} statusMessage
 * @property {string} startTime
 * @property {number | null} latency in seconds
 * @property {number | null} timeToFirstToken
 * @property {string | null} model
 * @property {unknown} modelParameters
 * @property {string | null} promptName
 * @property {number | null} promptVersion
 * @property {string | null} usagePricingTierName
 * @property {string | null} version
 */

/**
 * What the address `#/<path>/<argument>` shows.
 * @typedef {object} Page
 * @property {string} path
 * @property {string} [title] its name in the navigation, if it has a place there
 * @property {(overview: Overview) => number} [count] a number beside that name
 * @property {(argument: string) => string} [key] what of the argument makes it another page, if not all
 * @property {(argument: string) => import("./api.js").Feed<any>[]} [feeds] what it needs besides the overview
 * @property {(overview: Overview, argument: string) => import("./dom.js").Child[]} render
 */

export {};
