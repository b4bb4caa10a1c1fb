mod config;
mod plugins;

fn main() {}
