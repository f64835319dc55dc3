package amqd.differential;

/** One connection, with one session and at most one consumer. It ignores a step that makes no sense in its state. */
interface Client {
    void play(Line step) throws Exception;

    /** Returns once the broker has read all that this client has sent. */
    void flush();

    /** Closes the socket without a word. */
    void drop();
}
