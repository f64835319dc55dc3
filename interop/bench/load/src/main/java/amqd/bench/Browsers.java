package amqd.bench;

import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import java.util.Enumeration;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.MessageDispatch;
import org.apache.activemq.transport.DefaultTransportListener;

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
            Deliveries deliveries = new Deliveries();
            ActiveMQConnectionFactory factory = run.factory();
            factory.setTransportListener(deliveries);
            Session session = run.connect(factory, Session.AUTO_ACKNOWLEDGE);
            Queue queue = session.createQueue(job.destination());
            run.repeat(() -> {
                deliveries.count.set(0);
                int order = ThreadLocalRandom.current().nextInt(job.depth());
                int found = browse(run, session, queue, "orderId='order-" + order + "'");
                if (found > 0) {
                    run.duplicated.add(found - 1);
                } else if (deliveries.count.get() > 0) {
                    System.err.println("The client received order-" + order + ", but ended its enumeration without it.");
                } else {
                    run.missed.increment();
                }
            });
        }
        run.measure();
    }

    /**
     * Counts what a broker has sent to browsers. The client checks for a message and then for the end of
     * the browse, and so overlooks a message if both arrive in between. That is no fault of the broker's.
     */
    private static final class Deliveries extends DefaultTransportListener {
        final AtomicInteger count = new AtomicInteger();

        @Override
        public void onCommand(Object command) {
            if (command instanceof MessageDispatch dispatch && dispatch.getMessage() != null && dispatch.getDestination().isQueue()) {
                count.incrementAndGet();
            }
        }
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
