package amqd.frameworks;

import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import jakarta.transaction.TransactionManager;
import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.springframework.jms.core.JmsTemplate;

/**
 * An application, in a process of its own, that moves each message between two queues in a transaction of two
 * branches. At one moment of moving the message "2", it prints a line and waits for one.
 */
final class Mover {
    static final String READY = "ready";
    static final String PAUSED = "paused";

    enum Moment {
        /** Both branches have done their work. */
        WORKED(0),
        /** Both are prepared, and the manager has not logged a decision. */
        PREPARED(2),
        /** The decision to commit is logged. */
        DECIDED(2),
        /** The receive is committed, and the send is not. */
        HALF_COMMITTED(1),
        NEVER(0);

        final int branchesInDoubt;

        Moment(int branchesInDoubt) {
            this.branchesInDoubt = branchesInDoubt;
        }
    }

    private static Moment pauseAt;
    private static boolean armed;

    private Mover() {}

    /** The arguments are the broker's URL, the two queues, the directory of the manager's log, and the moment. */
    public static void main(String[] args) throws Exception {
        ProcessHandle.current().parent().orElseThrow().onExit().thenRun(() -> Runtime.getRuntime().halt(1));
        pauseAt = Moment.valueOf(args[4]);
        var narayana = new Narayana(Path.of(args[3]));
        RecoveryManager recovery = narayana.recovery(args[0]);
        String url = args[0] + "?jms.rmIdFromConnectionId=true"; // or both connections would join one branch
        var receiver = new JmsTemplate(narayana.pool(url));
        var sender = new JmsTemplate(narayana.pool(url));
        receiver.setReceiveTimeout(200);

        TransactionManager manager = narayana.manager;
        System.out.println(READY);
        while (true) {
            Object body = null;
            try {
                manager.begin();
                // The manager prepares, and commits, in the order of enlistment.
                manager.getTransaction().enlistResource(new Tripwire(Moment.DECIDED));
                body = receiver.receiveAndConvert(args[1]);
                armed = "2".equals(body);
                manager.getTransaction().enlistResource(new Tripwire(Moment.HALF_COMMITTED));
                if (body != null) {
                    sender.convertAndSend(args[2], body);
                }
                manager.getTransaction().enlistResource(new Tripwire(Moment.PREPARED));
                reach(Moment.WORKED);
                manager.commit();
            } catch (Exception e) {
                e.printStackTrace();
                if (manager.getTransaction() != null) {
                    manager.rollback();
                }
            }
            if (body == null) {
                recovery.scan();
            }
        }
    }

    private static void reach(Moment moment) {
        if (!armed || moment != pauseAt) {
            return;
        }
        pauseAt = Moment.NEVER;
        System.out.println(PAUSED);
        try {
            System.in.read();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** A resource that only tells how far the manager has come. Being serializable, it is recovered from the log. */
    private record Tripwire(Moment moment) implements XAResource, Serializable {
        @Override
        public int prepare(Xid xid) {
            if (moment == Moment.PREPARED) {
                reach(moment);
            }
            return XA_OK;
        }

        @Override
        public void commit(Xid xid, boolean onePhase) {
            reach(moment);
        }

        @Override
        public void start(Xid xid, int flags) {}

        @Override
        public void end(Xid xid, int flags) {}

        @Override
        public void rollback(Xid xid) {}

        @Override
        public void forget(Xid xid) {}

        @Override
        public Xid[] recover(int flags) {
            return new Xid[0];
        }

        @Override
        public boolean isSameRM(XAResource other) {
            return other == this;
        }

        @Override
        public int getTransactionTimeout() {
            return 0;
        }

        @Override
        public boolean setTransactionTimeout(int seconds) {
            return false;
        }
    }
}
