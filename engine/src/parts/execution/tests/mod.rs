mod barriers;
mod jobs;
mod results;
