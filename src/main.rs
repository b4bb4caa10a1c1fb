mod config;
mod name_service;
mod plugins;

fn main() {
    name_service::use_built_in_sources();
}
