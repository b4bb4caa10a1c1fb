//! What an interactive command and a node say to each other. The master only passes it on.
