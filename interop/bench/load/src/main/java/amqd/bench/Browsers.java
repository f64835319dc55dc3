package amqd.bench;

import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import java.util.Enumeration;
import java.util.concurrent.ThreadLocalRandom;

/** The workloads that open a browser with a selector, enumerate and close. */
final class Browsers {
    private Browsers() {}

    static void churn(Run run) throws Exception {
        Job job = run.job;
        for (int i = 0; i < job.connections(); i++) {
            Session session = run.connect();
            Queue queue = session.createQueue(job.destination());
            run.repeat(() -> {
                browse(run, session, queue, "key='val'");
                if (job.pauseMillis() > 0) {
                    Thread.sleep(job.pauseMillis());
                }
            });
        }
        run.measure();
    }

    /** Looks up random orders in a queue that {@code loadtest} has filled. */
    static void lookUp(Run run) throws Exception {
        Job job = run.job;
        for (int i = 0; i < job.connections(); i++) {
            Session session = run.connect();
            Queue queue = session.createQueue(job.destination());
            run.repeat(() -> {
                int order = ThreadLocalRandom.current().nextInt(job.depth());
                int found = browse(run, session, queue, "orderId='order-" + order + "'");
                if (found == 0) {
                    run.missed.increment();
                } else {
                    run.duplicated.add(found - 1);
                }
            });
        }
        run.measure();
    }

    private static int browse(Run run, Session session, Queue queue, String selector) throws JMSException {
        long began = System.nanoTime();
        int found = 0;
        try (QueueBrowser browser = session.createBrowser(queue, selector)) {
            for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
                if (messages.nextElement() != null) {
                    found++;
                }
            }
        }
        run.completed(began);
        return found;
    }
}
