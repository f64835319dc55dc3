package amqd.frameworks;

import com.arjuna.ats.arjuna.common.CoreEnvironmentBeanException;
import com.arjuna.ats.arjuna.common.arjPropertyManager;
import com.arjuna.ats.arjuna.common.recoveryPropertyManager;
import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import com.arjuna.ats.jta.common.jtaPropertyManager;
import jakarta.transaction.TransactionManager;
import java.nio.file.Path;
import java.util.List;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.jboss.narayana.jta.jms.JmsXAResourceRecoveryHelper;
import org.messaginghub.pooled.jms.JmsPoolXAConnectionFactory;

/** The transaction manager, of which a JVM has one. */
final class Narayana {
    private static final String NODE = "interop";

    final TransactionManager manager;

    Narayana(Path log) {
        System.setProperty("ObjectStoreEnvironmentBean.objectStoreDir", log.toString());
        try {
            arjPropertyManager.getCoreEnvironmentBean().setNodeIdentifier(NODE);
        } catch (CoreEnvironmentBeanException e) {
            throw new IllegalStateException(e);
        }
        arjPropertyManager.getCoordinatorEnvironmentBean().setTransactionStatusManagerEnable(false);
        arjPropertyManager.getCoordinatorEnvironmentBean().setDefaultTimeout(0); // tests hold transactions over a broker's start
        recoveryPropertyManager.getRecoveryEnvironmentBean().setRecoveryListener(false);
        recoveryPropertyManager.getRecoveryEnvironmentBean().setRecoveryBackoffPeriod(1);
        jtaPropertyManager.getJTAEnvironmentBean().setXaRecoveryNodes(List.of(NODE));
        jtaPropertyManager.getJTAEnvironmentBean().setOrphanSafetyInterval(500);
        manager = com.arjuna.ats.jta.TransactionManager.transactionManager();
    }

    /** Its sessions enlist themselves in the thread's transaction. */
    JmsPoolXAConnectionFactory pool(String url) {
        var pool = new JmsPoolXAConnectionFactory();
        pool.setConnectionFactory(new ActiveMQXAConnectionFactory(url));
        pool.setTransactionManager(manager);
        return pool;
    }

    /** Each of its scans completes the broker's branches that are in doubt, as the log says. */
    RecoveryManager recovery(String url) {
        RecoveryManager recovery = RecoveryManager.manager(RecoveryManager.DIRECT_MANAGEMENT);
        XARecoveryModule.getRegisteredXARecoveryModule()
                .addXAResourceRecoveryHelper(new JmsXAResourceRecoveryHelper(new ActiveMQXAConnectionFactory(url)));
        return recovery;
    }
}
