openapi: 3.0.3
info:
  title: amqd management API
  version: "1"
  description: |
    Once any user is configured, every request needs a Basic login or a session, and every change an admin group.
    A failure is a Problem. 400 is a bad request, 401 a missing login, 403 a refusal, 404 an unknown name,
    409 something in use, 413 a body over 16 MiB, 503 a node with no active broker, and 507 a full target.
    Answers may gain fields. A request with an unknown field or parameter is refused.
servers:
  - url: /api/v1
security:
  - basic: []
  - session: []
  - {}
paths:
  /broker:
    get:
      summary: Describe the node
      description: Answers with no active broker too, and then has only the required fields.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Broker"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /sign-in:
    post:
      summary: Begin a session of the console
      description: It ends after 30 minutes without a request, after 12 hours, and with its user or password. 409 means that no user is configured.
      security: []
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/SignIn"}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /sign-out:
    post:
      summary: End the request's session, and its requests that are under way
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /download:
    post:
      summary: Answer as a GET of another route would, for a browser's form, which cannot have the session's header
      security: []
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              properties:
                session: {type: string, description: The token}
                route: {type: string, description: "With its parameters, such as /backup"}
                name: {type: string, description: "Of the file, for a route that gives none"}
      responses:
        "200": {description: That route's answer, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Problem"}
  /samples:
    get:
      summary: List the last hour of the messages in all queues, and of the broker's rates
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Samples"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/samples:
    get:
      summary: List the last hour of a queue's depth and rates
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Samples"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /topics/{name}/samples:
    get:
      summary: List the last hour of a topic's backlog and rates
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Samples"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues:
    get:
      summary: List the queues
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/measure"
        - $ref: "#/components/parameters/dead_letters"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Destinations"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}:
    get:
      summary: Describe a queue
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Destination"}}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Create a queue, unless it exists
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Delete a queue that has no consumer, with its messages
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/explanation:
    get:
      summary: Say why messages wait
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/messages:
    get:
      summary: Browse, in delivery order
      description: A page ends early at about 16 MiB. Follow next until it is absent. The permission to read the queue is enough to call this.
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/max_body"
        - $ref: "#/components/parameters/in_flight"
        - $ref: "#/components/parameters/types"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Send a message
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Draft"}}
          multipart/form-data: {schema: {$ref: "#/components/schemas/DraftForm"}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Sent"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/body:
    get:
      summary: Download the whole body of the first message that is chosen
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
      responses:
        "200": {$ref: "#/components/responses/Body"}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/count:
    get:
      summary: Count the messages that a purge, move, copy or retry would choose
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/MessageCount"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/messages/{id}:
    delete:
      summary: Delete one message
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/id"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/purge:
    post:
      summary: Delete messages
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/move:
    post:
      summary: Move messages
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/copy:
    post:
      summary: Copy messages
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/retry:
    post:
      summary: Send dead letters back to where they failed
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/replay:
    post:
      summary: Send messages from a queue's history again, each once, in the order in which they first arrived
      description: Needs an admin group. Each batch is atomic, and closing the connection stops the work. The queue itself need not exist any more.
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReplayOrder"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ReplayOutcome"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /trace:
    get:
      summary: Find waiting, in-flight, scheduled and past messages, and tell the story of each
      description: It needs either id or selector. The permission to read a destination is enough to call this, and only such destinations are searched.
      parameters:
        - {name: id, in: query, schema: {type: string}, description: A JMSMessageID}
        - $ref: "#/components/parameters/selector"
        - {name: destination, in: query, schema: {type: string}, description: "Only messages that are or were in this queue, topic://NAME or pattern. They are followed beyond it"}
        - {name: since, in: query, schema: {type: string}, description: "Leave out messages that left before this RFC 3339 time, or this long ago, as in 90m"}
        - {name: until, in: query, schema: {type: string}, description: Leave out messages that left after this time}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 200, default: 20}}
        - $ref: "#/components/parameters/max_body"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/pause:
    post:
      summary: Stop dispatch from the queue of that name or, if there is none, from those that it matches as a pattern
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PauseOrder"}}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/resume:
    post:
      summary: Resume dispatch
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PauseOrder"}}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /purge:
    post:
      summary: Delete messages from the queues that a pattern matches
      description: The queues are dealt with one after another, in order of name. A failure says where it stopped.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PatternOrder"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/QueueOutcomes"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /retry:
    post:
      summary: Send back the dead letters of the queues that a pattern matches
      description: The queues are dealt with one after another, in order of name. A failure says where it stopped.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PatternOrder"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/QueueOutcomes"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /topics:
    get:
      summary: List the topics
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/measure"
        - $ref: "#/components/parameters/dead_letters"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Destinations"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /topics/{name}:
    get:
      summary: Describe a topic
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Destination"}}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Create a topic, unless it exists
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Delete a topic that has no consumer, with its messages
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /topics/{name}/messages:
    post:
      summary: Send a message
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Draft"}}
          multipart/form-data: {schema: {$ref: "#/components/schemas/DraftForm"}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Sent"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /connections:
    get:
      summary: List the connections
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - {name: blocked, in: query, schema: {type: boolean}, description: Only those with sends that wait for space}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Connections"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /connections/{id}:
    get:
      summary: Describe a connection, and say why it is blocked
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConnectionState"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Close a connection
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /connections/{id}/count:
    get:
      summary: Count the messages that depend on a connection
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConnectionCount"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /consumers:
    get:
      summary: List the consumers and browsers
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/measure"
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/slow"
        - $ref: "#/components/parameters/advisory"
        - $ref: "#/components/parameters/connection"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Consumers"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /producers:
    get:
      summary: List the producers
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/destination"
        - $ref: "#/components/parameters/connection"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Producers"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /subscriptions:
    get:
      summary: List the durable subscriptions
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/destination"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Subscriptions"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /subscriptions/{client}/{name}:
    delete:
      summary: Delete an offline durable subscription, with its messages
      parameters:
        - $ref: "#/components/parameters/client"
        - $ref: "#/components/parameters/name"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /subscriptions/{client}/{name}/messages:
    get:
      summary: Browse the backlog of a durable subscription, in delivery order
      parameters:
        - $ref: "#/components/parameters/client"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/max_body"
        - $ref: "#/components/parameters/in_flight"
        - $ref: "#/components/parameters/types"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /subscription:
    get:
      summary: Describe a durable subscription, even one whose name a path cannot hold
      parameters:
        - $ref: "#/components/parameters/client_id"
        - $ref: "#/components/parameters/subscription_name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Subscription"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /subscription/messages:
    get:
      summary: Browse its backlog, in delivery order
      parameters:
        - $ref: "#/components/parameters/client_id"
        - $ref: "#/components/parameters/subscription_name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/max_body"
        - $ref: "#/components/parameters/in_flight"
        - $ref: "#/components/parameters/types"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /subscription/body:
    get:
      summary: Download the whole body of the first of its messages that is chosen
      parameters:
        - $ref: "#/components/parameters/client_id"
        - $ref: "#/components/parameters/subscription_name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
      responses:
        "200": {$ref: "#/components/responses/Body"}
        default: {$ref: "#/components/responses/Problem"}
  /unsubscribe:
    post:
      summary: Delete an offline durable subscription, even one whose name a path cannot hold
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SubscriptionName"}}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /bridges:
    get:
      summary: List the bridges
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Bridges"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /jobs:
    get:
      summary: List the scheduled messages, in order of arrival
      parameters:
        - {name: destination, in: query, schema: {type: string}, description: "Only those for this queue, or for topic://NAME"}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /jobs/{id}:
    get:
      summary: Show a job, with its message
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/max_body"
        - $ref: "#/components/parameters/types"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ScheduledMessage"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Delete a scheduled message
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /jobs/{id}/body:
    get:
      summary: Download the whole body of a job's message
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Body"}
        default: {$ref: "#/components/responses/Problem"}
  /schedule:
    get:
      summary: List the scheduled messages by due time
      description: It reads every job. A selector tests the jobs' messages, and needs the right to read messages.
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/destination"
        - {name: redelivery, in: query, schema: {type: boolean}, description: Only those that wait for a redelivery delay}
        - {name: sort, in: query, schema: {type: string, enum: [due, -due], default: due}}
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /dead-letters:
    get:
      summary: Group the messages of every dead-letter queue by cause and origin
      description: It reads every dead letter. Causes are alike if they differ only in words that hold a digit and are no error code, or only after about 1,000 bytes.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterGroups"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /branches:
    get:
      summary: List the prepared XA branches
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Branches"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /branches/{id}/commit:
    post:
      summary: Commit a prepared branch
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /branches/{id}/rollback:
    post:
      summary: Roll a prepared branch back
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Problem"}
  /space:
    get:
      summary: List what holds disk space
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Holdings"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /trouble:
    get:
      summary: List the record of trouble, the latest first
      description: It is bounded for each kind, and outlives a restart and a change of leader.
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/destination"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Troubles"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /advisories:
    get:
      summary: List the record of trouble among the latest 500 routine events
      description: Trouble is always recorded, and routine events for 30 seconds after each request. Here after is an event's number.
      parameters:
        - $ref: "#/components/parameters/after"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /backup:
    get:
      summary: Download a backup
      description: Needs an admin group.
      responses:
        "200": {description: A gzipped tar for amqd restore, content: {application/gzip: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/export:
    get:
      summary: Export whole messages, in delivery order, and consume none
      description: The permission to read the queue is enough to call this.
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/export_limit"
        - $ref: "#/components/parameters/max_bytes"
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Problem"}
  /subscriptions/{client}/{name}/export:
    get:
      summary: Export a durable subscription's messages
      parameters:
        - {name: client, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/export_limit"
        - $ref: "#/components/parameters/max_bytes"
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Problem"}
  /jobs/export:
    get:
      summary: Export the scheduled messages
      parameters:
        - $ref: "#/components/parameters/selector"
        - $ref: "#/components/parameters/message_id"
        - $ref: "#/components/parameters/position"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/export_limit"
        - $ref: "#/components/parameters/max_bytes"
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Problem"}
  /imports:
    get:
      summary: List how far the imports of files have come
      description: Needs an admin group.
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/FileImports"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /imports/{key}:
    post:
      summary: Import a file of JSON Lines, or a part of one
      description: >-
        A request has at most 10,000 messages, and is taken entirely or not at all. A refusal names the line.
        Messages that were taken under the same key are not taken again, and other messages under that key are refused with 409.
        Messages keep their ids and are not routed.
      parameters:
        - {name: key, in: path, required: true, schema: {type: string}, description: "Any name for this import"}
        - {name: to, in: query, schema: {type: string}, description: "A queue for all messages, in place of their own destinations"}
        - {name: file, in: query, schema: {type: string}, description: "What the list of imports and the audit trail call it"}
        - {name: first, in: query, schema: {type: integer, default: 0}, description: "How many messages the earlier parts had"}
        - {name: line, in: query, schema: {type: integer, default: 1}, description: "The number of this part's first line, for errors"}
        - {name: more, in: query, schema: {type: boolean}, description: "Further parts follow"}
      requestBody: {content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/WholeMessage"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/PartOutcome"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/replace:
    post:
      summary: Take a message out and send its edited form, in one atomic step
      description: 404 means that the message has gone, and 409 that a consumer holds it.
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Edit"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Replaced"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /queues/{name}/remove:
    post:
      summary: Delete exactly the messages that an export has named
      description: Those that have gone are passed over, so the request can be repeated.
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Places"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /subscriptions/{client}/{name}/remove:
    post:
      summary: Delete exactly the messages that an export of the subscription has named
      parameters:
        - {name: client, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/name"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Places"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /jobs/remove:
    post:
      summary: Delete exactly the jobs that an export has named
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Places"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /jobs/hold:
    post:
      summary: Keep jobs from firing while another broker takes them over
      description: Answers with those that were still there, in their new positions. The list of jobs shows them as due in a hundred years, and an export as they were.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Places"}}}}
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Problem"}
  /jobs/release:
    post:
      summary: Let held jobs fire again
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Places"}}}}
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Problem"}
  /import:
    post:
      summary: Take over a part of what another broker held
      description: >-
        What amqd migrate uses. Needs an admin group. The request, of at most 256 MiB, is taken entirely or not at all.
        Messages stay as they are and are not routed. Those that a receipt covers are left out.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /import/receipts:
    get:
      summary: List what has been imported
      description: >-
        What amqd migrate uses to leave out what it has copied from a directory before. Needs an admin group.
        Ask again after the answer's position until there are no more fingerprints.
      parameters:
        - {name: after, in: query, schema: {type: string}, description: "The position through which an earlier answer went"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ReceiptList"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /cluster:
    get:
      summary: Describe the group, as this node sees it
      description: Any node answers the routes under /cluster. A single broker answers 404, and a change that the group cannot make 409.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /cluster/members/{id}:
    put:
      summary: Add a running node that has an empty data directory
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}, description: "The node's replication.id"}
      requestBody:
        content: {application/json: {schema: {type: object, required: [address], properties: {address: {type: string}}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Remove a node
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}, description: "The node's replication.id"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /cluster/transfer:
    post:
      summary: Hand leadership to a node, or to any other
      requestBody:
        content: {application/json: {schema: {type: object, properties: {to: {type: string}}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /reload:
    post:
      summary: Have the node that is asked read its settings again. After an error nothing has changed
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Reloaded"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      summary: Get this description
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    session: {type: apiKey, in: header, name: Amqd-Session, description: "The token from /sign-in. A request with this header, even an empty one, gets no Basic challenge."}
  parameters:
    export_limit: {name: limit, in: query, schema: {type: integer, minimum: 1}, description: "Stop after so many messages"}
    max_bytes: {name: max_bytes, in: query, schema: {type: integer, minimum: 1}, description: "Stop once the messages have about this size"}
    name: {name: name, in: path, required: true, schema: {type: string}, description: Percent-encoded}
    id: {name: id, in: path, required: true, schema: {type: string}}
    client: {name: client, in: path, required: true, schema: {type: string}}
    client_id: {name: client_id, in: query, required: true, schema: {type: string}}
    subscription_name: {name: name, in: query, required: true, schema: {type: string}}
    connection: {name: connection, in: query, schema: {type: string}, description: Only those of the connection with this id}
    types: {name: types, in: query, schema: {type: boolean}, description: Also give the JMS type of each value}
    in_flight: {name: in_flight, in: query, schema: {type: boolean}, description: Only those that a consumer or a transaction holds}
    search: {name: search, in: query, schema: {type: string}, description: "Only items with this in a text field, in any letter case"}
    sort: {name: sort, in: query, schema: {type: string}, description: "Any field; a leading - reverses"}
    offset: {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    after: {name: after, in: query, schema: {type: string}, description: The next of the answer before}
    measure: {name: measure, in: query, schema: {type: boolean}, description: "Wait a second for rates, if nobody has asked for them in the last minute"}
    dead_letters: {name: dead_letters, in: query, schema: {type: boolean}, description: Only those that take dead letters}
    destination: {name: destination, in: query, schema: {type: string}, description: "Only those of this queue, or of topic://NAME"}
    slow: {name: slow, in: query, schema: {type: boolean}, description: Only the slow ones}
    advisory: {name: advisory, in: query, schema: {type: boolean}, description: Include those of advisory topics}
    selector: {name: selector, in: query, schema: {type: string}}
    message_id: {name: id, in: query, schema: {type: array, items: {type: string}}, description: Only these JMSMessageIDs}
    position: {name: position, in: query, schema: {type: string}, description: Only the message with this position}
    max_body: {name: max_body, in: query, schema: {type: integer, minimum: 0, maximum: 16777216, default: 4096}, description: Bytes of each body}
  responses:
    Lines:
      description: One message on each line. If it fails part way, the connection is broken off.
      content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/WholeMessage"}}}
    Problem: {description: A failure, content: {application/json: {schema: {$ref: "#/components/schemas/Problem"}}}}
    Body:
      description: Text is in UTF-8, a map or a stream in JSON, a blob is its URL, and any other kind its bytes.
      content: {application/octet-stream: {schema: {type: string, format: binary}}}
    Outcome:
      description: |
        Each batch is atomic, so whatever happens, a message is in one place or the other. Closing the connection stops the work.
        With "Accept: application/x-ndjson", long work sends a line twice a second; the last is finished, and may have an error.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Outcome"}}
        application/x-ndjson: {schema: {$ref: "#/components/schemas/Outcome"}}
  schemas:
    Reloaded:
      type: object
      properties:
        changed: {type: array, items: {type: string}, description: "The settings that have other values now, and the key files that hold something else"}
        need_restart: {type: array, items: {type: string}, description: The settings that differ from the files until the next start}
    Import:
      type: object
      required: [source]
      description: At most one of destination, subscription, jobs and branch is given.
      properties:
        source: {type: string, description: Names the other broker}
        destination: {type: string, description: "A queue or topic://NAME, created if need be"}
        subscription: {$ref: "#/components/schemas/ImportedDurable"}
        jobs: {type: array, items: {$ref: "#/components/schemas/ImportedJob"}}
        messages: {type: array, items: {type: string, format: byte}, description: "For the queue or subscription, each as openwire.AppendMessage writes it"}
        branch: {$ref: "#/components/schemas/ImportedBranch"}
        checked_through: {type: string, description: "The caller has left out what the receipts up to this position cover, so only later ones are read"}
        settled: {type: array, items: {type: string}, description: "Receipts to discard, as the source no longer has their messages"}
        finished: {type: boolean, description: Discard all of the source's receipts}
    ImportedDurable:
      type: object
      description: A durable subscription, created if need be. If one of that name differs, the answer is 409.
      properties:
        client_id: {type: string}
        name: {type: string}
        topic: {type: string}
        selector: {type: string}
        no_local: {type: boolean}
    ImportedJob:
      type: object
      properties:
        message: {type: string, format: byte, description: "With its scheduledJobId, and the AMQ_SCHEDULED properties that say how it repeats"}
        due_ms: {type: integer, description: Since 1970}
        repeats_left: {type: integer, description: "-1 is without end"}
    ImportedBranch:
      type: object
      description: A prepared XA branch. No user owns it, so where permissions are on, a client needs admin on every queue to resolve it. If amqd has one of that id, the answer is 409.
      properties:
        format_id: {type: integer}
        global_id: {type: string, format: byte}
        branch_qualifier: {type: string, format: byte}
        sends: {type: array, items: {$ref: "#/components/schemas/ImportedPart"}, description: They go to their queues and topics at a commit}
        acks: {type: array, items: {$ref: "#/components/schemas/ImportedPart"}, description: They go to their queues and subscriptions at a rollback}
    ImportedPart:
      type: object
      description: Messages for one place, with the fields of an Import.
      properties:
        destination: {type: string}
        subscription: {$ref: "#/components/schemas/ImportedDurable"}
        messages: {type: array, items: {type: string, format: byte}}
    ReceiptList:
      type: object
      properties:
        fingerprints: {type: string, format: byte, description: 16 bytes for each message and job}
        through: {type: string, description: The position of the last receipt that has been listed}
    Imported:
      type: object
      properties:
        taken: {type: integer}
        repeated: {type: integer, description: "Left out, as a receipt covers them"}
        receipt: {type: string, description: "For those taken, if any"}
    Problem:
      type: object
      required: [error]
      properties:
        error: {type: string}
        line: {type: integer, format: int64, description: "Of the fault in a selector, from 1"}
        column: {type: integer, format: int64}
    Broker:
      type: object
      required: [name, version, started, active, replication, caller]
      properties:
        name: {type: string}
        version: {type: string}
        started: {type: string, format: date-time}
        active: {type: boolean}
        replication: {nullable: true, allOf: [{$ref: "#/components/schemas/Replication"}]}
        caller: {$ref: "#/components/schemas/Caller"}
        id: {type: string}
        listeners: {type: object, additionalProperties: true, description: "URLs by name"}
        problems: {type: array, items: {type: string}, description: "What keeps the whole broker from taking messages, and any damage to its files"}
        queues: {type: integer, format: int64}
        topics: {type: integer, format: int64}
        connections: {type: integer, format: int64}
        consumers: {type: integer, format: int64}
        slow_consumers: {type: integer, format: int64}
        producers: {type: integer, format: int64}
        held_sends: {type: integer, format: int64}
        branches: {type: integer, format: int64}
        jobs: {type: integer, format: int64}
        messages: {type: integer, format: int64, description: "In queues"}
        dead_letters: {type: integer, format: int64}
        damaged_messages: {type: integer, format: int64, description: "Set aside because they cannot be read from disk"}
        enqueued: {type: integer, format: int64}
        dequeued: {type: integer, format: int64}
        memory: {$ref: "#/components/schemas/Usage"}
        store: {$ref: "#/components/schemas/Usage"}
        spill: {$ref: "#/components/schemas/Usage"}
        disk_bytes: {type: integer, format: int64, description: "Of the store's files, garbage included"}
        disk_free_bytes: {type: integer, format: int64}
        in_memory: {type: boolean, description: "It has no store, and loses its messages when it stops"}
    Caller:
      type: object
      properties:
        user: {type: string}
        via: {type: string, description: "The follower that has relayed the request, if one has"}
        admin: {type: boolean, description: "May change things"}
        reader: {type: boolean, description: "May read messages"}
        signed_in: {type: boolean, description: "Has a session, which it can end"}
    SignIn:
      type: object
      properties:
        user: {type: string}
        password: {type: string}
    Session:
      type: object
      properties:
        token: {type: string, description: "For the header Amqd-Session"}
    Samples:
      type: object
      properties:
        now: {type: string, format: date-time}
        period_seconds: {type: integer}
        items: {type: array, items: {$ref: "#/components/schemas/Sample"}, description: "The oldest first. A time that was not recorded has none."}
        partial: {type: boolean, description: "Some are missing because too many destinations were in use"}
    Sample:
      type: object
      properties:
        time: {type: string, format: date-time}
        size: {type: integer, format: int64}
        enqueue_rate: {type: number, nullable: true, description: "Messages a second since the sample before. Null in the first after a start."}
        dequeue_rate: {type: number, nullable: true}
    Usage:
      type: object
      properties:
        bytes: {type: integer, format: int64}
        limit: {type: integer, format: int64, description: "Zero is none"}
    Cluster:
      type: object
      properties:
        id: {type: string}
        group: {type: string}
        role: {type: string}
        leader: {type: string}
        term: {type: integer, format: int64}
        lag: {type: integer, format: int64, description: "Log entries behind"}
        members: {type: array, items: {$ref: "#/components/schemas/Member"}}
    Member:
      type: object
      properties:
        id: {type: string}
        address: {type: string}
        role: {type: string, enum: [leader, follower, candidate, learner, joining, unreachable]}
        voter: {type: boolean}
        lag: {type: integer, format: int64, nullable: true, description: "Null if it is unreachable"}
        problem: {type: string, description: "Why it is unreachable"}
    Replication:
      type: object
      properties:
        id: {type: string}
        role: {type: string}
        leader: {type: string}
        term: {type: integer, format: int64}
        lag: {type: integer, format: int64, description: "Log entries behind"}
        peers: {type: array, items: {$ref: "#/components/schemas/Peer"}}
    Peer:
      type: object
      properties:
        id: {type: string}
        address: {type: string}
        role: {type: string}
        lag: {type: integer, format: int64, nullable: true, description: "Null if it is unreachable"}
        reachable: {type: boolean}
    Destinations:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Destination"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Destination:
      type: object
      properties:
        name: {type: string, description: "It has its prefix if it is temporary, or would otherwise not address this destination"}
        temporary: {type: boolean}
        dead_letters: {type: boolean, description: "A policy may send them here"}
        paused: {type: boolean}
        size: {type: integer, format: int64, description: "Waiting and in flight, for a topic over its subscriptions"}
        in_flight: {type: integer, format: int64}
        consumers: {type: integer, format: int64}
        producers: {type: integer, format: int64}
        enqueued: {type: integer, format: int64}
        dispatched: {type: integer, format: int64}
        dequeued: {type: integer, format: int64}
        expired: {type: integer, format: int64}
        discarded: {type: integer, format: int64}
        memory_bytes: {type: integer, format: int64}
        store_bytes: {type: integer, format: int64}
        spill_bytes: {type: integer, format: int64}
        enqueue_rate: {type: number, nullable: true, description: "A second, or null until it has been measured"}
        dequeue_rate: {type: number, nullable: true}
    Explanation:
      type: object
      properties:
        queue: {type: string}
        summary: {type: string}
        waiting: {type: integer, format: int64}
        in_flight: {type: integer, format: int64}
        examined: {type: integer, format: int64, description: "Waiting messages that were looked at, in at most two seconds"}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        history: {type: array, items: {type: string}, description: "What has gone wrong on the queue lately, a sentence for each client"}
    Finding:
      type: object
      properties:
        cause: {type: string, description: "One of those in docs/explain.md"}
        text: {type: string}
        details: {type: array, items: {type: string}}
        remedy: {type: string}
        clients: {type: array, items: {$ref: "#/components/schemas/Client"}, description: "Those that the details name"}
        branches: {type: array, items: {type: string}, description: "The ids of the prepared branches that the details name"}
    Client:
      type: object
      properties:
        connection_id: {type: string}
        client_id: {type: string}
    Messages:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Message"}}
        next: {type: string}
    Message:
      type: object
      properties:
        id: {type: string}
        position: {type: string, description: "Its place in the queue, which tells apart messages that share an id"}
        destination: {type: string}
        original_destination: {type: string}
        reply_to: {type: string}
        correlation_id: {type: string}
        type: {type: string}
        group: {type: string}
        user: {type: string}
        timestamp: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        priority: {type: integer, format: int64}
        persistent: {type: boolean}
        redeliveries: {type: integer, format: int64}
        in_flight: {type: boolean}
        cause: {type: string, description: "Of a dead letter"}
        properties: {type: object, additionalProperties: true}
        kind: {type: string, description: "plain, bytes, map, object, stream, text or blob"}
        body_bytes: {type: integer, format: int64}
        body: {nullable: true, description: "Text, a blob's URL, a map or a list, with bytes and objects in base64"}
        truncated: {type: boolean}
        error: {type: string, description: "Why a part cannot be read"}
        property_types: {type: object, additionalProperties: {type: string}, description: "With types: string, int, long, bytes and so on, by name"}
        body_types: {type: object, additionalProperties: {type: string}, description: "The same for a map's entries, and by index for a stream's items"}
    Draft:
      type: object
      description: With a message, which gets a new id and timestamp, only ttl_ms, delay_ms and count may be given beside it.
      properties:
        text: {type: string}
        bytes: {type: string, format: byte, description: "In place of text"}
        properties: {type: object, additionalProperties: true, description: "Strings, numbers and booleans"}
        persistent: {type: boolean, description: "True if absent"}
        priority: {type: integer, format: int64, description: "4 if absent"}
        ttl_ms: {type: integer, format: int64}
        correlation_id: {type: string}
        reply_to: {type: string}
        type: {type: string}
        group: {type: string}
        group_sequence: {type: integer, format: int32}
        delay_ms: {type: integer, format: int64, description: "Deliver it after this long"}
        count: {type: integer, minimum: 1, maximum: 1000, description: "Send so many copies, one after another"}
        message: {$ref: "#/components/schemas/WholeMessage"}
    DraftForm:
      type: object
      properties:
        draft: {$ref: "#/components/schemas/Draft"}
        text: {type: string, description: "A file of text"}
        bytes: {type: string, format: binary, description: "In place of text"}
    WholeMessage:
      type: object
      description: >-
        A message with nothing cut or converted, as a line of an export has it. Every field is optional.
        Wherever a string has a lone surrogate, it is a TypedValue with "string".
        A time that RFC 3339 cannot show is a number of milliseconds since 1970, and any may be given as one.
      properties:
        id: {type: string}
        position: {type: string, description: "In the backlog that it was exported from"}
        destination: {type: string}
        subscription: {$ref: "#/components/schemas/ImportedDurable"}
        job:
          type: object
          required: [due]
          properties:
            due: {type: string, format: date-time}
            repeats_left: {type: integer, format: int64, description: "-1 is without end"}
            redelivery: {type: boolean, description: "The broker's retry of a rejected message"}
        original_destination: {type: string}
        reply_to: {type: string}
        correlation_id: {type: string}
        type: {type: string}
        group: {type: string}
        group_sequence: {type: integer, format: int32}
        user: {type: string}
        timestamp: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        priority: {type: integer, description: "4 if absent"}
        persistent: {type: boolean, description: "True if absent"}
        redeliveries: {type: integer, format: int32}
        broker_in_time: {type: string, format: date-time}
        producer: {type: string, description: "If the id does not begin with it"}
        transaction: {type: string}
        broker_path: {type: array, items: {type: string}}
        properties: {type: object, additionalProperties: {$ref: "#/components/schemas/TypedValue"}}
        raw_properties: {type: string, format: byte, description: "In place of properties that JSON cannot show"}
        as_sent:
          type: object
          description: The message as an AMQP or MQTT client sent it. It is dropped if the rest has been edited.
          properties:
            checksum: {type: string}
            data: {type: string, format: byte}
        compressed: {type: boolean, description: "The body is shown inflated, and is deflated again"}
        kind: {type: string, enum: [text, bytes, map, stream, object, blob, plain], description: "text if absent"}
        body:
          description: >-
            A string for text, base64 for bytes and an object, an object of TypedValues for a map, an array of them for a stream,
            and an object with url, mime_type and deleted_by_broker for a blob.
        raw_body: {type: string, format: byte, description: "In place of a body that JSON cannot show"}
    TypedValue:
      description: >-
        A string, a boolean, null, or an object with one field that names the type: byte, short, int, long, float, double, char, bytes, map, list,
        or string for an array of strings and lone surrogates. A number may be given as a string, and a long from 2^53 on must be.
    Edit:
      type: object
      required: [message]
      properties:
        message: {$ref: "#/components/schemas/WholeMessage"}
        retry:
          type: boolean
          description: >-
            The message's id and position choose the one that goes. The edited one goes to its destination if that was changed,
            or else to its original_destination if this is true, or else to the end of the same queue.
    Replaced:
      type: object
      properties:
        id: {type: string}
        destination: {type: string}
    Places:
      type: object
      properties:
        messages: {type: object, additionalProperties: {type: string}, description: "The id of the message at each position; at most 10,000"}
    PartOutcome:
      type: object
      properties:
        taken: {type: integer}
        repeated: {type: integer, description: "Left out, as they were taken before"}
        expired: {type: integer, description: "Taken, but their time to live has run out"}
    FileImport:
      type: object
      properties:
        key: {type: string}
        file: {type: string}
        first_id: {type: string, description: "Of the file's first message"}
        messages: {type: integer, format: int64, description: "Taken so far, and so the next part's first"}
        digest: {type: string, description: "Of those messages"}
        finished: {type: boolean}
        time: {type: string, format: date-time}
        part_first: {type: integer, format: int64, description: "Where the last part began"}
        part_digest: {type: string, description: "Of the messages before that"}
    FileImports:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/FileImport"}}
        total: {type: integer}
        offset: {type: integer}
    Sent:
      type: object
      properties:
        id: {type: string, description: "Of the first message"}
        ids: {type: array, items: {type: string}, description: "Of them all, if a count was given"}
    ScheduledMessage:
      type: object
      properties:
        job: {$ref: "#/components/schemas/Job"}
        message: {$ref: "#/components/schemas/Message"}
    PauseOrder:
      type: object
      properties:
        literal: {type: boolean, description: "The name is one queue's, even if it looks like a pattern"}
        pattern: {type: boolean, description: "The name is a pattern, even if a queue has it"}
    MessageCount:
      type: object
      properties:
        waiting: {type: integer, format: int64, description: "In the queue, and not in flight"}
        in_flight: {type: integer, format: int64, description: "A consumer or a transaction holds them"}
        damaged: {type: integer, format: int64, description: "They cannot be read, and count only if every message is chosen"}
    ConnectionCount:
      type: object
      description: What the end of the connection would do to them.
      properties:
        unacknowledged: {type: integer, format: int64, description: "They return to their queues and durable subscriptions"}
        non_durable: {type: integer, format: int64, description: "They are dropped with its plain topic subscribers"}
        temporary: {type: integer, format: int64, description: "They are dropped with its temporary queues"}
        uncommitted: {type: integer, format: int64, description: "Its open transactions have sent them, and are rolled back"}
        blocked: {type: integer, format: int64, description: "It has sent them, they wait for space, and never arrive"}
    SubscriptionName:
      type: object
      required: [client_id, name]
      properties:
        client_id: {type: string}
        name: {type: string}
    PatternOrder:
      type: object
      required: [pattern]
      properties:
        pattern: {type: string, description: "Such as orders.>, or a list with commas"}
        dry_run: {type: boolean, description: "Only list the queues"}
        selector: {type: string, minLength: 1}
        ids: {type: array, items: {type: string}}
        limit: {type: integer, format: int64, description: "For all the queues together"}
    QueueOutcomes:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/QueueOutcome"}}
    QueueOutcome:
      type: object
      properties:
        queue: {type: string}
        size: {type: integer, format: int64, description: "Its messages before the operation"}
        done: {type: integer, format: int64}
        in_flight: {type: integer, format: int64}
        stranded: {type: integer, format: int64}
        created: {type: boolean, description: "The target of a move or copy did not exist before"}
        finished: {type: boolean, description: "False in a dry run"}
        error: {type: string}
    Order:
      type: object
      properties:
        selector: {type: string, minLength: 1, description: "With no selector, ids or position, every message is chosen"}
        ids: {type: array, items: {type: string}, description: "Only the first message with each of these ids"}
        position: {type: string, description: "Only the message that a browse gave this position"}
        to: {type: string, description: "For move and copy: a queue, or topic://NAME"}
        limit: {type: integer, format: int64}
    Outcome:
      type: object
      properties:
        done: {type: integer, format: int64}
        in_flight: {type: integer, format: int64, description: "Left, as a consumer or transaction holds them"}
        stranded: {type: integer, format: int64, description: "Left, as nothing would have received them"}
        created: {type: boolean, description: "The target of a move or copy did not exist before"}
        finished: {type: boolean}
        error: {type: string}
    ReplayOrder:
      type: object
      description: It needs at least one of selector, ids, since and until, and may not have both of the first two.
      properties:
        selector: {type: string}
        ids: {type: array, items: {type: string}}
        since: {type: string, description: "Only messages that left the queue since this RFC 3339 time, or this long ago, as in 90m"}
        until: {type: string, description: Only messages that had left by this time}
        ended: {type: array, items: {type: string, enum: [acknowledged, expired, dead_lettered, discarded, moved, purged, forwarded, rescheduled, deleted]}, description: "Only messages that ended in these ways; the default is all but rescheduled"}
        to: {type: string, description: "A queue, or topic://NAME; the default is the messages' own queue"}
        limit: {type: integer, format: int64, minimum: 1}
        dry_run: {type: boolean, description: "Count, and send nothing"}
    ReplayOutcome:
      type: object
      properties:
        matched: {type: integer, format: int64, description: The messages that were chosen and can be sent}
        no_body: {type: integer, format: int64, description: "Left out, as history has not kept their bodies"}
        ended: {type: object, additionalProperties: {type: integer, format: int64}, description: "Those that matched, by how they last ended"}
        done: {type: integer, format: int64}
        stranded: {type: integer, format: int64, description: "Left out, as nothing would have received them, or history has deleted them meanwhile"}
        since: {type: string, format: date-time}
        until: {type: string, format: date-time, description: "Give these two times to send no more than a dry run has counted"}
        created: {type: boolean, description: The target did not exist before}
    Trace:
      type: object
      properties:
        stories: {type: array, items: {$ref: "#/components/schemas/Story"}}
        truncated: {type: boolean, description: More messages match}
        history: {type: boolean, description: Some of the destinations that were searched keep history}
        notes: {type: array, items: {type: string}, description: Sentences on what the search could not see}
    Story:
      type: object
      properties:
        id: {type: string}
        message: {$ref: "#/components/schemas/Message"}
        body_kept: {type: boolean}
        events: {type: array, items: {$ref: "#/components/schemas/StoryEvent"}, description: "Those of each queue or subscription are together, in the order in which the message reached them"}
        now: {type: array, items: {$ref: "#/components/schemas/StoryPlace"}, description: Empty once the message has left the broker}
        truncated: {type: boolean, description: It has been in more places}
    StoryEvent:
      type: object
      properties:
        time: {type: string, format: date-time}
        what: {type: string, enum: [sent, arrived, due, delivered, returned, rolled_back, interrupted, omitted, acknowledged, expired, dead_lettered, discarded, moved, purged, forwarded, rescheduled, deleted]}
        destination: {type: string}
        subscription: {type: string, description: "CLIENT:NAME, or the client id of a plain subscriber"}
        client_id: {type: string}
        user: {type: string, description: The client's or the operator's}
        other: {type: string, description: The destination or broker that it came from or went to}
        detail: {type: string}
        text: {type: string, description: The event as a sentence}
    StoryPlace:
      type: object
      properties:
        state: {type: string, enum: [waiting, in_flight, scheduled]}
        destination: {type: string}
        subscription: {type: string}
        due: {type: string, format: date-time}
        text: {type: string}
    Connections:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Connection"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Connection:
      type: object
      properties:
        id: {type: string}
        client_id: {type: string}
        user: {type: string}
        address: {type: string}
        listener: {type: string}
        since: {type: string, format: date-time}
        bridge: {type: boolean}
        consumers: {type: integer, format: int64}
        producers: {type: integer, format: int64}
        transactions: {type: integer, format: int64, description: "Open ones"}
        held_sends: {type: integer, format: int64, description: "That wait for space"}
    ConnectionState:
      type: object
      properties:
        connection: {$ref: "#/components/schemas/Connection"}
        blocked: {type: array, items: {$ref: "#/components/schemas/Blocked"}}
        socket_full: {type: boolean, description: "Its client has not read what was sent"}
        oldest_transaction: {type: string, format: date-time, description: "When it began, if one is open"}
    Blocked:
      type: object
      description: Sends that wait at one limit.
      properties:
        destination: {type: string, description: "That had no space for the first of them"}
        reason: {type: string}
        sends: {type: integer, format: int64}
        since: {type: string, format: date-time}
    Consumers:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Consumer"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Consumer:
      type: object
      properties:
        id: {type: string}
        connection_id: {type: string}
        client_id: {type: string}
        address: {type: string}
        destination: {type: string}
        selector: {type: string}
        subscription: {type: string, description: "If durable"}
        browser: {type: boolean}
        exclusive: {type: boolean}
        bridge: {type: boolean}
        prefetch: {type: integer, format: int64}
        pending: {type: integer, format: int64}
        in_flight: {type: integer, format: int64}
        dispatched: {type: integer, format: int64}
        acknowledged: {type: integer, format: int64}
        discarded: {type: integer, format: int64}
        slow: {type: array, items: {type: string}, description: "The rules that find it slow: rate, prefetch or ack"}
        rate: {type: number, nullable: true, description: "Acknowledgements a second"}
    Producers:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Producer"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Producer:
      type: object
      properties:
        id: {type: string}
        connection_id: {type: string}
        client_id: {type: string}
        destination: {type: string}
        blocked: {type: boolean}
        sent: {type: integer, format: int64}
        last_destination: {type: string, description: "Where it last sent, if each message names its own"}
        blocked_sends: {type: integer, format: int64, description: "Sends that have had to wait for space"}
        blocked_ms: {type: integer, format: int64, description: "The time in which any of them waited"}
    Subscriptions:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Subscription"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Subscription:
      type: object
      properties:
        client_id: {type: string}
        name: {type: string}
        topic: {type: string}
        selector: {type: string}
        no_local: {type: boolean}
        active: {type: boolean}
        connection_id: {type: string}
        offline_since: {type: string, format: date-time}
        pending: {type: integer, format: int64}
        in_flight: {type: integer, format: int64}
        enqueued: {type: integer, format: int64}
        dequeued: {type: integer, format: int64}
        store_bytes: {type: integer, format: int64}
    Bridges:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Bridge"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Bridge:
      type: object
      properties:
        name: {type: string}
        url: {type: string}
        remote_name: {type: string}
        remote_id: {type: string}
        connected: {type: boolean}
        duplex: {type: boolean}
        inbound: {type: boolean, description: "The other broker made it"}
        since: {type: string, format: date-time}
        error: {type: string}
        forwarded: {type: integer, format: int64}
        received: {type: integer, format: int64}
        demands: {type: integer, format: int64}
        unconfirmed: {type: integer, format: int64, description: "Messages that the other broker has not answered for"}
    Jobs:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string}
    Schedule:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Job"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    DeadLetterGroups:
      type: object
      properties:
        items: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/DeadLetterGroup"}}
        ungrouped: {type: integer, format: int64, description: "Messages that would have made more groups, or whose cause is no string"}
        hidden: {type: integer, format: int64, description: "Messages in queues that the caller may not browse"}
    DeadLetterGroup:
      type: object
      properties:
        id: {type: string, description: "The same in each answer"}
        queue: {type: string}
        origin: {type: string, description: "Where they failed"}
        cause: {type: string, description: "With an ellipsis where theirs differ, and empty if they have none"}
        count: {type: integer, format: int64}
        oldest: {type: string, format: date-time, description: "When it was sent"}
        newest: {type: string, format: date-time}
        selector: {type: string, description: "It chooses exactly these messages in the queue"}
    Job:
      type: object
      properties:
        id: {type: string}
        destination: {type: string}
        due: {type: string, format: date-time}
        created: {type: string, format: date-time}
        cron: {type: string}
        delay_ms: {type: integer, format: int64}
        period_ms: {type: integer, format: int64}
        repeats_left: {type: integer, format: int64, description: "-1 is without end"}
        redelivery: {type: boolean, description: "The broker's retry of a rejected message"}
    Branches:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Branch"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Branch:
      type: object
      properties:
        id: {type: string, description: "FORMAT:GLOBAL:QUALIFIER, the last two in hex"}
        xid: {type: string, description: "As Classic shows it"}
        since: {type: string, format: date-time, description: "Its beginning, or the broker's start"}
        sends: {type: integer, format: int64}
        acks: {type: integer, format: int64}
        destinations: {type: array, items: {type: string}}
    Holdings:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Holding"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Holding:
      type: object
      properties:
        kind: {type: string, description: "queue, subscription, subscriber, scheduler, transactions or history"}
        name: {type: string}
        messages: {type: integer, format: int64}
        store_bytes: {type: integer, format: int64}
        spill_bytes: {type: integer, format: int64}
    Events:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next: {type: string}
    Event:
      type: object
      properties:
        number: {type: integer, format: int64, description: "It rises with each event, so an entry that changes gets a new one"}
        kind: {type: string, description: "That of an entry of trouble, or Connection, Consumer, Producer or a kind of destination"}
        destination: {type: string}
        reason: {type: string, description: "A slow consumer's rule, a dead letter's cause, the limit that was met, or a leader's term"}
        client_id: {type: string, description: "A client, a bridge's peer, or the node that leads"}
        user: {type: string}
        address: {type: string}
        other_clients: {type: boolean, description: "It also counts clients that it does not name"}
        other_destinations: {type: boolean, description: "It also counts destinations that it does not name"}
        text: {type: string, description: "About the first time"}
        count: {type: integer, format: int64, description: "Of like events within ten minutes"}
        since: {type: string, format: date-time, description: "The first time"}
        time: {type: string, format: date-time, description: "The latest time"}
        ended: {type: string, format: date-time, description: "When a slow episode ended, or a bridge was up again"}
        trouble: {type: boolean}
    Troubles:
      type: object
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Trouble"}}
        total: {type: integer, format: int64}
        offset: {type: integer, format: int64}
    Trouble:
      type: object
      properties:
        number: {type: integer, format: int64, description: "It rises with each event, so an entry that changes gets a new one"}
        kind: {type: string, description: "SlowConsumer, Expired, MessageDLQd, MessageDiscarded, FULL, BridgeDown or LeaderChanged"}
        destination: {type: string}
        reason: {type: string, description: "A slow consumer's rule, a dead letter's cause, the limit that was met, or a leader's term"}
        client_id: {type: string, description: "A client, a bridge's peer, or the node that leads"}
        user: {type: string}
        address: {type: string}
        other_clients: {type: boolean, description: "It also counts clients that it does not name"}
        other_destinations: {type: boolean, description: "It also counts destinations that it does not name"}
        text: {type: string, description: "About the first time"}
        count: {type: integer, format: int64, description: "Of like events within ten minutes"}
        since: {type: string, format: date-time, description: "The first time"}
        time: {type: string, format: date-time, description: "The latest time"}
        ended: {type: string, format: date-time, description: "When a slow episode ended, or a bridge was up again"}
