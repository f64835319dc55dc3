package amqd.frameworks;

/** A way to consume that people really use. */
record Application(String name, Kind kind, Start start) {
    enum Kind {
        QUEUE,
        GROUPED_QUEUE,
        /** Its consumer is silent until a batch ends, so the broker has until stalled_after to find it slow. */
        QUEUE_IN_BATCHES,
        /** Its threads share one consumer, which is stalled only when all of them hang. */
        QUEUE_FOR_SESSION_POOL,
        TOPIC
    }

    interface Start {
        /** Returns once the instance is sure to get what is sent from then on. */
        void start(Instance instance) throws Exception;
    }
}
