"""Real Debezium on a real PostgreSQL table. The exported model must equal a fit of the final labels."""
