package amqd.bench;

import static jakarta.jms.DeliveryMode.NON_PERSISTENT;
import static jakarta.jms.DeliveryMode.PERSISTENT;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/**
 * Plays the workloads of {@code make bench} through ActiveMQ's own Java client, or Qpid JMS for AMQP, with default settings.
 *
 * <p>One warm JVM serves a whole benchmark. It reads one {@link Job} a line, prints "begin" and "end" around the
 * measured time, and then "report" with the outcome as JSON. At any failure it prints "error" with the cause, and exits.
 */
public final class Load {
    private Load() {}

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> fail(e));
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            System.out.println("report " + play(Job.parse(line)));
        }
        System.exit(0);
    }

    private static String play(Job job) throws Exception {
        try (Run run = new Run(job)) {
            switch (job.workload()) {
                case "transient", "large", "tls", "amqp" -> Flows.queue(run, NON_PERSISTENT);
                case "persistent", "one-producer" -> Flows.queue(run, PERSISTENT);
                case "fanout" -> Flows.fanOut(run);
                case "round-trip" -> Flows.oneAtATime(run);
                case "transacted" -> Flows.transacted(run);
                case "request-reply" -> Flows.requestAndReply(run);
                case "unpooled" -> Flows.unpooled(run);
                case "durable" -> Flows.durable(run);
                case "virtual-topic" -> Flows.virtualTopic(run);
                case "churn", "amq-4853" -> Browsers.churn(run);
                case "deep-browse" -> Browsers.lookUp(run);
                default -> throw new IllegalArgumentException("no such workload: " + job.workload());
            }
            return run.report();
        }
    }

    static void fail(Throwable e) {
        e.printStackTrace();
        System.out.println("error " + e.toString().replace('\n', ' '));
        Runtime.getRuntime().halt(1);
    }
}
