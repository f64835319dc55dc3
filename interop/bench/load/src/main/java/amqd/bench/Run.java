package amqd.bench;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.atomic.LongAdder;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.Recorder;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.qpid.jms.JmsConnectionFactory;

/** The connections, threads and figures of one job. */
final class Run implements AutoCloseable {
    interface Step {
        void run() throws Exception;
    }

    final Job job;
    final LongAdder lost = new LongAdder();
    final LongAdder duplicated = new LongAdder();
    final LongAdder reordered = new LongAdder();
    final LongAdder foreign = new LongAdder();
    final LongAdder missed = new LongAdder();

    private final List<Connection> connections = new ArrayList<>();
    private final List<Thread> workers = new ArrayList<>();
    private final Recorder recorder = new Recorder(3);
    private volatile boolean stopped;
    private Histogram measured;
    private long measuredNanos;

    Run(Job job) {
        this.job = job;
    }

    /** Returns a factory for each of the job's brokers in turn. */
    ActiveMQConnectionFactory factory() {
        String broker = job.brokers().get(connections.size() % job.brokers().size());
        return new ActiveMQConnectionFactory((job.workload().equals("tls") ? "ssl://" : "tcp://") + broker);
    }

    /** Opens a session on a connection of its own. */
    Session connect() throws JMSException {
        boolean overAmqp = job.workload().equals("amqp");
        return connect(overAmqp ? new JmsConnectionFactory("amqp://" + job.brokers().get(0)) : factory(), Session.AUTO_ACKNOWLEDGE);
    }

    Session connect(ConnectionFactory factory, int mode) throws JMSException {
        Connection connection = factory.createConnection();
        connections.add(connection);
        connection.setExceptionListener(Load::fail);
        connection.start();
        return connection.createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** Adds a thread that repeats step from the start of {@link #measure} to its end. */
    void repeat(Step step) {
        workers.add(new Thread(() -> {
            try {
                while (!stopped) {
                    step.run();
                }
            } catch (Exception e) {
                Load.fail(e);
            }
        }));
    }

    /** Counts one operation that began at the given {@link System#nanoTime}. */
    void completed(long began) {
        recorder.recordValue(Math.max(0, System.nanoTime() - began));
    }

    void measure() throws InterruptedException {
        workers.forEach(Thread::start);
        Thread.sleep(job.warmUpMillis());
        System.out.println("begin");
        recorder.reset();
        long began = System.nanoTime();
        Thread.sleep(job.durationMillis());
        measured = recorder.getIntervalHistogram();
        measuredNanos = System.nanoTime() - began;
        System.out.println("end");
        stopped = true;
        for (Thread worker : workers) {
            worker.join();
        }
    }

    /** Returns the figures under the names that {@code amqd loadtest --json} gives them. */
    String report() {
        return String.format(
                Locale.ROOT,
                "{\"operations\":%d,\"rate\":%f,\"latency\":{\"p50_ns\":%d,\"p99_ns\":%d},"
                        + "\"faults\":{\"lost\":%d,\"duplicated\":%d,\"reordered\":%d,\"foreign\":%d,\"missed\":%d}}",
                measured.getTotalCount(),
                measured.getTotalCount() * 1e9 / measuredNanos,
                measured.getValueAtPercentile(50),
                measured.getValueAtPercentile(99),
                lost.sum(),
                duplicated.sum(),
                reordered.sum(),
                foreign.sum(),
                missed.sum());
    }

    @Override
    public void close() throws JMSException {
        for (Connection connection : connections) {
            connection.close();
        }
    }
}
